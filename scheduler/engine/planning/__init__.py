"""Plans units, and owns the plans that are paused."""
