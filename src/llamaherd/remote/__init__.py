"""Commands and files on a host, over SSH."""
