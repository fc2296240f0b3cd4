"""Where a model comes from, what its header says, and how the store keeps it."""
