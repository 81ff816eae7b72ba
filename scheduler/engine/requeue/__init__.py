"""Decides which unschedulable pods a change could help."""
