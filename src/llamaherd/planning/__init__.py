"""The planner: pure functions from hardware and a model to where everything runs."""
