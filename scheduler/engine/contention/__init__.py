"""Sharing nodes with other schedulers: headroom for their pods, deferral of ours, and fences."""
