"""Applies the defaults of the API server, admission plugins and workload controllers."""
