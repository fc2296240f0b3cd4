"""The power role: which caps and modes a host should have, and the scripts that set them."""
