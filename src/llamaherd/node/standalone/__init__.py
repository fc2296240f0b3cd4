"""Programs of one file, which are sent to a host's Python as they are."""
