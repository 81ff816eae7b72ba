"""Talking to the API server: credentials, client, reflector, lease."""
