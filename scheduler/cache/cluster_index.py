"""An index is a plugin family's own index over the cluster. `Cluster.index` builds it on first use."""

from collections.abc import Iterable

from scheduler.model.async_writes import AsyncWrite
from scheduler.model.kind import Object
from scheduler.model.pod import PodInfo


class ClusterIndex:
    """It reads the cluster when it is built, and is told of each later change just after it.

    Undoing a transaction tells it the opposite changes, so an index needs no undo of its own.
    """

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        """Anything but a pod. `old` is None if the object came, and `new` if it went."""

    def pod_added(self, pod: PodInfo, row: int) -> None:
        """Bound or assumed, on a node that exists. A pod that changes is removed and added."""

    def pod_removed(self, pod: PodInfo, row: int) -> None:
        pass

    def nominee_added(self, pod: PodInfo) -> None:
        """Capacity is now held for a pending pod, or by a gang's placeholder."""

    def nominee_removed(self, pod: PodInfo) -> None:
        pass

    def take_writes(self) -> Iterable[AsyncWrite]:
        """Asked after it has put itself in `Cluster.indexes_with_writes`. They will be carried out."""
        return ()
