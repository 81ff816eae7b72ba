"""Reads, validates and defaults manifests from files, snapshots and live lists."""
