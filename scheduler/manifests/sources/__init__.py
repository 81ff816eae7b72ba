"""Reads manifests from files or an API server, and writes snapshots."""
