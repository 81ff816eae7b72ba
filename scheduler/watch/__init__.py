"""Keeps a read-only copy of a cluster up to date, for `ui` and `shadow`."""
