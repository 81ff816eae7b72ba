"""Evictions that are under way."""
