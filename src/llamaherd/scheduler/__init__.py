"""From a plan to running llama.cpp processes: command lines, trials, measurements, and the applied plan."""
