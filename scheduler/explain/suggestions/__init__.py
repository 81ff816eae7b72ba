"""Searches for changes that would make a pod schedulable. The caller verifies each. No I/O."""
