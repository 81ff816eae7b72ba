"""Kubernetes objects, reduced to what scheduling reads."""
