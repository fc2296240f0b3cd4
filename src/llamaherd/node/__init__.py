"""What runs on a host, on Python 3.8 and its standard library. The files here make up llamaherd-node."""
