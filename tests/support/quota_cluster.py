"""Clusters whose namespaces are teams, and a configuration that enforces their quotas."""

import json

from tests.support.engine import edited
from tests.support.quotas import SHARING
from tests.support.team_cluster import filling, nodes


def make_configuration(*profiles):
    head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return json.dumps(head | {"profiles": list(profiles or [SHARING])})


def mark_all_stored(*objects):
    return [edited(each, metadata={"resourceVersion": "1"}) for each in objects]


def make_full_cluster(**fields):
    """One node, whose 8 GPUs team a uses."""
    return [*nodes(1), *filling("a", "n0", **fields)]
