"""Gathers a gang's members into a unit."""
