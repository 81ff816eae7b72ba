"""Classifies why a pod is Pending, for `explain`, `status` and the web page."""
