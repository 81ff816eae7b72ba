"""One pod's scheduling cycle."""
