"""The one way to try a change to the cluster and take it back."""

from collections.abc import Callable
from functools import partial
from typing import Self

from scheduler.cache.cluster import Cluster
from scheduler.model.kind import Object
from scheduler.model.pod import PodInfo


class Transaction:
    """An undo log. Leaving a `with` block undoes it. One may be opened within another, and ends first.

    Its changes wake no pod, so undoing it leaves no trace. Undo what `save`, `put` and `remove` did before
    the next news from the API server, which must find the cluster as it really is.
    """

    __slots__ = ("_cluster", "_log")

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._log: list[Callable[[], object]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def on_undo(self, step: Callable[[], object]) -> None:
        self._log.append(step)

    def undo(self) -> None:
        """The latest change first. The transaction is then empty, and can be used again."""
        while self._log:
            self._log.pop()()

    def keep(self) -> None:
        """The changes so far stand."""
        self._log.clear()

    def save(self, obj: Object) -> None:
        """On undo, bring back the version of the object that the cluster has now, or its absence."""
        cluster = self._cluster
        if isinstance(obj, PodInfo):
            self.on_undo(_pod_restorer(cluster, obj))
        elif (present := cluster.get_object(obj)) is None:
            self.on_undo(partial(cluster.remove_object, obj))
        else:
            self.on_undo(partial(cluster.set_object, present))

    def save_evicting(self) -> None:
        """On undo, mark as being evicted exactly the pods that are marked now."""
        evicting, saved = self._cluster.evicting, set(self._cluster.evicting)
        self.on_undo(partial(evicting.update, saved))
        self.on_undo(evicting.clear)

    def put(self, obj: Object) -> None:
        """A pod must have a node."""
        self.save(obj)
        if isinstance(obj, PodInfo):
            self._cluster.set_pod(obj)
        else:
            self._cluster.set_object(obj)

    def remove(self, obj: Object) -> None:
        self.save(obj)
        if isinstance(obj, PodInfo):
            self._cluster.remove_pod(obj.uid)
        else:
            self._cluster.remove_object(obj)


def _pod_restorer(cluster: Cluster, pod: PodInfo) -> Callable[[], None]:
    uid = pod.uid
    placed, assumed, evicting = cluster.pods.get(uid), uid in cluster.assumed, uid in cluster.evicting
    nominee, nominated_node = cluster.nominee(uid), cluster.nominated_node(uid)

    def restore() -> None:
        cluster.remove_pod(uid)
        if placed is not None:
            cluster.set_pod(placed)
        if assumed:
            cluster.assumed.add(uid)
        if evicting:
            cluster.evicting.add(uid)
        cluster.nominate(nominee or pod, nominated_node)

    return restore
