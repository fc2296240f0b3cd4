"""What `init` does: reach each host for the first time, and write the cluster folder."""
