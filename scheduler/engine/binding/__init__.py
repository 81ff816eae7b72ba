"""Assumed pods, from Reserve until the watch shows them bound."""
