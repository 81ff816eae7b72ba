"""The cluster as columns: nodes, pods, assumed pods and counts."""
