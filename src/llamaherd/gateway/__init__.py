"""The cluster's one endpoint."""
