"""Simulated clusters: for the engine alone, and with an API server and a network on a virtual clock."""
