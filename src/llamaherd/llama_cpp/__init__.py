"""llama.cpp's source, the back ends that a host gets, and building and checking them."""
