"""Observes a host. Nothing here changes it."""
