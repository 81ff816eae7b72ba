"""Berth against kube-scheduler on a real control plane. Run `python -m benchmarks --help`."""
