"""Arguments and output."""
