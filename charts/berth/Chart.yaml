apiVersion: v2
name: berth
description: A Kubernetes scheduler that decides as kube-scheduler does, and explains itself
type: application
# `make manifests` copies both from pyproject.toml.
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.31.0-0"
