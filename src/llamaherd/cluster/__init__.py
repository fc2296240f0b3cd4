"""The inventory and its hosts: what they are, what stands in the way, their power, and undoing our work."""
