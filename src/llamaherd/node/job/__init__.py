"""llamaherd-job: the program that runs a batch job's share on one host."""
