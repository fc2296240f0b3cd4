"""Batch jobs, on the control machine: read the prompts, plan for throughput, launch, follow and collect."""
