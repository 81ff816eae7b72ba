"""Keeps pods off nodes whose measured use leaves no room for them."""

from collections.abc import Iterator
from typing import Annotated, Literal, override

from msgspec import Meta, field

from scheduler.cache.arrays import Floats
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.cache.usage import SCORED
from scheduler.framework.interface import (
    Filter,
    Rejection,
)
from scheduler.framework.spec import Scope, Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.model.quantity import format_amount
from scheduler.plugins.load.index import Load
from scheduler.plugins.load.kinds import LOAD
from scheduler.plugins.load.providers import LoadArgs, LoadPlugin, NodeUse
from scheduler.plugins.load.samples import MEASURED

_Percents = dict[Literal["cpu", "memory"], Annotated[int, Meta(ge=0, le=100)]]
_MESSAGES = {resource: f"node(s) had too much {resource} in use" for resource in MEASURED}


class NodeLoadFitArgs(LoadArgs, frozen=True):
    # Of allocatable. 0 leaves a resource unchecked.
    max_utilization: _Percents = field(default_factory=dict)


class NodeLoadFit(Filter[tuple[int, int]], LoadPlugin):
    spec = Spec(
        "NodeLoadFit",
        args=NodeLoadFitArgs,
        scope=Scope.NODE_PODS,
        wakes_on=LOAD | Change.POD_DELETE | Change.NODE_ALLOCATABLE,
    )

    def __init__(self, args: NodeLoadFitArgs) -> None:
        super().__init__(args)
        percents = {"cpu": 90, "memory": 90} | {str(name): p for name, p in args.max_utilization.items()}
        self._percents = {resource: percent for resource, percent in percents.items() if percent}

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> tuple[int, int]:
        """The requests with the scoring defaults, so that pods which request nothing still add up."""
        return pod.resources.scored_placed

    @override
    def filter(self, requests: tuple[int, int], rows: Rows) -> Iterator[Rejection]:
        """A node with no fresh reading passes, and NodeResourcesFit judges it by its requests.

        Nothing says how much of the load an eviction would take away, so preemption cannot help.
        """
        for resource, percent in self._percents.items():
            use = NodeUse(self.load_source, resource, rows)
            total = use[Load.LATEST] + _unseen(use, resource, rows) + requests[MEASURED.index(resource)]
            over = 100 * total > float(percent) * rows.allocatable(resource)
            yield Rejection(use.measured & over, _MESSAGES[resource], final=False)

    @override
    def describe(self, pod: PodInfo, requests: tuple[int, int], message: str, node: Rows) -> str:
        (resource,) = (resource for resource, text in _MESSAGES.items() if text == message)
        use, percent = NodeUse(self.load_source, resource, node), self._percents[resource]
        needs, used, unseen, limit = (
            format_amount(resource, int(amount))
            for amount in (
                requests[MEASURED.index(resource)],
                use[Load.LATEST][0],
                _unseen(use, resource, node)[0],
                int(node.allocatable(resource)[0]) * percent // 100,
            )
        )
        new_pods = "" if unseen == "0" else f" and {unseen} set aside for new pods"
        return f"needs {needs} {resource}, {used} in use{new_pods}, limit {limit} ({percent}%)"


def _unseen(use: NodeUse, resource: str, rows: Rows) -> Floats:
    """What new and nominated pods request."""
    return use[Load.NEW_SCORED] + rows.added(SCORED[resource])
