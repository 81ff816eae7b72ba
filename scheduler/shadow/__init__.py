"""Compares other schedulers' decisions with Berth's, for `berth shadow`."""
