"""Custom resources, through kopf."""
