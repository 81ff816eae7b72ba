"""The classic policy by which a node's annotation asks a controller's pods to go elsewhere."""

from typing import override

import msgspec
import numpy as np

from scheduler.cache.arrays import Scores
from scheduler.cache.rows import Rows
from scheduler.framework.interface import MAX_SCORE, Score, Uniform
from scheduler.framework.spec import Scope, Spec
from scheduler.model.meta import OwnerReference
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.model.values import Wire

_ANNOTATION = "scheduler.alpha.kubernetes.io/preferAvoidPods"
# (kind, UID)
_Controller = tuple[str, str]


class _Signature(Wire):
    pod_controller: OwnerReference | None = None


class _Entry(Wire):
    pod_signature: _Signature | None = None


class _Annotation(Wire):
    prefer_avoid_pods: list[_Entry] | None = None


def _avoided(node: NodeInfo) -> frozenset[_Controller] | None:
    """A malformed annotation avoids nothing."""
    try:
        entries = msgspec.json.decode(
            node.annotations.get(_ANNOTATION, "{}"), type=_Annotation
        ).prefer_avoid_pods
    except msgspec.DecodeError:
        return None
    owners = (entry.pod_signature.pod_controller for entry in entries or () if entry.pod_signature)
    return frozenset((owner.kind, owner.uid) for owner in owners if owner)


class NodePreferAvoidPods(Score[_Controller]):
    spec = Spec(
        "NodePreferAvoidPods",
        score_scope=Scope.NODE_SPEC,
        # Enough to outweigh all other scores together.
        weight=10000,
    )

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> _Controller | Uniform:
        kind, _ = pod.controlled_by
        return (
            (kind, pod.controller_uid)
            if kind in ("ReplicaSet", "ReplicationController")
            else Uniform(MAX_SCORE)
        )

    @override
    def score(self, controller: _Controller, rows: Rows) -> Scores:
        return rows.map(_avoided, lambda avoided: 0 if controller in (avoided or ()) else MAX_SCORE, np.int64)
