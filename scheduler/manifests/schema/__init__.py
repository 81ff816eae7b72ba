"""Checks manifests against the API's schema."""
