"""Measured load for tests: NodeMetrics, a stand-in for metrics-server, and profiles that use them."""

import time
from datetime import UTC, datetime

NODE_METRICS = "metrics.k8s.io/v1beta1/NodeMetrics"
# With this CRD the API server itself serves metrics-server's path.
_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": "nodes.metrics.k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved, test only"},
    },
    "spec": {
        "group": "metrics.k8s.io",
        "scope": "Cluster",
        "names": {"plural": "nodes", "kind": "NodeMetrics"},
        "versions": [
            {
                "name": "v1beta1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                },
            }
        ],
    },
}


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def started(seconds):
    """The status of a running pod."""
    return {"phase": "Running", "startTime": stamp(seconds)}


def node_metrics(name, at=None, **usage):
    return {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "NodeMetrics",
        "metadata": {"name": name},
        "timestamp": stamp(time.time() if at is None else at),
        "window": "20s",
        "usage": {resource: str(amount) for resource, amount in usage.items()},
    }


def serve_node_metrics(plane):
    plane.api.create(_CRD)
    plane.wait_for_crds()


def load_profile(*plugins, weight=1, provider=None, **args):
    """Each of the plugins gets the same arguments."""
    args |= {"metricProvider": provider} if provider else {}
    return {
        "plugins": {"multiPoint": {"enabled": [{"name": name, "weight": weight} for name in plugins]}},
        "pluginConfig": [{"name": name, "args": args} for name in plugins],
    }
