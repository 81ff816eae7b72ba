"""Capacity that is held for pods which are not placed yet."""
