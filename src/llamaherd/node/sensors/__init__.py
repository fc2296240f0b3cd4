"""Load, memory, temperature, watts and throttling of each device."""
