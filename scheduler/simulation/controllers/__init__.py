"""Simulated controllers: what Kubernetes and the kubelets would do in a real cluster."""
