"""Filter and Score over a user's function of one node. This is the one loop over all nodes in a cycle."""

from typing import Any, override

import numpy as np

from scheduler.cache.arrays import Mask, Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.args import Args
from scheduler.framework.interface import SKIP, Filter, Rejection, Score, Skip
from scheduler.framework.spec import Plugin
from scheduler.model.pod import PodInfo
from scheduler.sdk import answers
from scheduler.sdk.answers import guarded
from scheduler.sdk.authoring import PerNode
from scheduler.sdk.views import Nodes, Pod

# Each message costs a mask, and one that names its node would cost a mask for every node.
_MAX_MESSAGES = 32
# The function's first argument. It is wrapped, so that the framework takes no value but SKIP for a verdict.
_State = tuple[Any]


class _PerNode(Plugin):
    source: PerNode
    takes_args: bool

    def __init__(self, args: Args) -> None:
        self._args = (args,) if self.takes_args else ()

    @guarded
    def _prepare(self, pod: PodInfo) -> _State | Skip:
        if self.source.pre is None:
            return (Pod(pod),)
        state = self.source.pre(Pod(pod))
        return SKIP if state is SKIP else answers.hashable((state,))


class NodeFilter(_PerNode, Filter[_State]):
    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> _State | Skip:
        return self._prepare(pod)

    @guarded
    @override
    def filter(self, state: _State, rows: Rows) -> list[Rejection]:
        function, nodes = self.source.function, Nodes(rows)
        # By message, and by whether the function looked at the node's pods.
        masks: dict[tuple[str, bool], Mask] = {}
        for position, node in enumerate(nodes):
            nodes._pod_reads = 0
            if reject := answers.rejection(function(state[0], node, *self._args)):
                key = reject.message, nodes._pod_reads > 0
                if key not in masks and len(masks) >= _MAX_MESSAGES:
                    key = f"node(s) were rejected by {self.name}", key[1]
                if key not in masks:
                    masks[key] = np.zeros(rows.size, np.bool_)
                masks[key][position] = True
        return [Rejection(mask, *key) for key, mask in masks.items()]


class NodeScore(_PerNode, Score[_State]):
    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> _State | Skip:
        return self._prepare(pod)

    @guarded
    @override
    def score(self, state: _State, rows: Rows) -> Scores:
        function, args = self.source.function, self._args
        return np.array([answers.number(function(state[0], node, *args)) for node in Nodes(rows)], np.float64)

    @override
    def normalize(self, state: _State, raw: Scores) -> Scores:
        return answers.final_scores(raw, len(raw))
