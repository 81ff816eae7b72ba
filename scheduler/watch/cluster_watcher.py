"""Keeps a copy of a cluster by lists and watches. It sends nothing but GET."""

import asyncio
import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from msgspec import Raw

from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError
from scheduler.kube.informer import Informer
from scheduler.kube.mirror import Sink
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.kinds import LISTED
from scheduler.manifests.manifest import LIVE, Manifest
from scheduler.manifests.sources import live
from scheduler.model.kind import Kind, Object, Served
from scheduler.model.kinds import NAMESPACE, NODE, POD
from scheduler.model.pod import PodInfo
from scheduler.plugins.families import KINDS
from scheduler.plugins.gangs.members import FINISHED_POD, Member, Outsider
from scheduler.plugins.gangs.objects import FinishedMember
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA

# Those that the scheduler does not watch: profiles, releases, Leases, and what admission reads.
_POLLED = tuple(kind for kind in LISTED if kind not in KINDS)
_POLL_SECONDS = 5
# A ClusterSnapshot reads fields that these kinds' models lack. Only Pending pods keep a manifest.
_KINDS_WITH_MANIFESTS = (POD, NAMESPACE, ELASTIC_QUOTA)


class Listener(Sink, Protocol):
    def set_current(self, is_current: bool, now: float) -> None: ...


@dataclasses.dataclass(frozen=True, slots=True)
class ClusterCopy:
    """An immutable copy of the cluster at one time, which another thread may read."""

    listing: live.ClusterListing
    manifests: list[Manifest]
    objects: dict[type, dict[str, Any]]
    # The kinds that the cluster has, and whether the user may list each.
    served: dict[Kind, bool]

    def make_snapshot(
        self, files: Sequence[Manifest], namespace: str, *, tolerate_extended: bool
    ) -> ClusterSnapshot:
        """Objects in `files` replace the cluster's objects of the same name. Raises ConfigError."""
        manifests = [*self.listing.manifests, *self.manifests, *files]
        snapshot = ClusterSnapshot(manifests, namespace, tolerate_extended=tolerate_extended)
        for model, objects in self.objects.items():
            snapshot.objects[model] = objects | snapshot.get_objects(model)
        for kind in filter(lambda kind: kind.optional, KINDS):
            if kind in self.served:
                snapshot.put(Served(kind.key, readable=self.served[kind] or not kind.needed_by))
            elif not snapshot.get_objects(kind.model):
                snapshot.get_objects(Served).pop(kind.key, None)
        snapshot.notes += self.listing.notes
        if denied := [kind.resource for kind, readable in self.served.items() if not readable]:
            snapshot.notes.append(
                f"These could not be watched, and are taken not to exist: {', '.join(denied)}."
            )
        return snapshot


class ClusterWatcher:
    def __init__(self, client: Client, notify: Callable[[], None]) -> None:
        """`notify` is called after every change."""
        self._client = client
        self._notify = notify
        self._listener: Listener | None = None
        self._objects: dict[type, dict[str, Any]] = {}
        self._manifests: dict[tuple[Kind, str], Manifest] = {}
        self._listing: live.ClusterListing | None = None
        self._poll_problem = ""
        self._informers = {kind: self._make_informer(kind) for kind in (*KINDS, FINISHED_POD)}

    @property
    def synced(self) -> bool:
        return self._listing is not None and all(each.synced for each in self._informers.values())

    @property
    def is_current(self) -> bool:
        """Whether the watches on pods and nodes have caught up."""
        return self._informers[POD].current and self._informers[NODE].current

    @property
    def problem(self) -> str:
        """The error that may make the copy stale, or ""."""
        watched = (each for each in self._informers.values() if not each.synced or each.kind in (POD, NODE))
        return next(filter(None, (*(each.problem for each in watched), self._poll_problem)), "")

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for work in (self._client.keep_credentials_fresh, self._poll_unwatched_kinds):
                tasks.create_task(work(), name=work.__name__)
            for kind, informer in self._informers.items():
                tasks.create_task(informer.run(), name=f"informer {kind.resource}")

    def set_listener(self, listener: Listener) -> None:
        """Send every later change to `listener`, and stop polling the kinds that are not watched."""
        self._listener = listener

    def copy_cluster(self) -> ClusterCopy:
        """Requires `synced`."""
        assert self._listing is not None
        objects = {model: dict(each) for model, each in self._objects.items()}
        served = objects.pop(Served, {})
        known = {kind: served[kind.key].readable for kind in KINDS if kind.key in served}
        return ClusterCopy(self._listing, list(self._manifests.values()), objects, known)

    def upsert(self, obj: Object, now: float) -> None:
        if isinstance(obj, Member | Outsider):
            if isinstance(obj, Outsider):
                return self.delete(obj, now)
            obj = obj.finished()
        self._notify_listener(obj, now, is_gone=False)
        self._objects.setdefault(type(obj), {})[obj.key] = obj
        return None

    def delete(self, obj: Object, now: float) -> None:
        known = self._objects.get(FinishedMember if isinstance(obj, Member | Outsider) else type(obj), {})
        if (present := known.get(obj.key)) is None:
            return
        self._notify_listener(obj if isinstance(obj, PodInfo) else present, now, is_gone=True)
        # After a new list, a pod's namesake may have taken its place already.
        if not isinstance(obj, PodInfo) or present.uid == obj.uid:
            del known[obj.key]

    def _notify_listener(self, obj: Object, now: float, *, is_gone: bool) -> None:
        if self._listener is not None:
            self._listener.set_current(self.is_current, now)
            (self._listener.delete if is_gone else self._listener.upsert)(obj, now)

    def _make_informer(self, kind: Kind) -> Informer:
        tap = partial(self._store_manifest, kind) if kind in _KINDS_WITH_MANIFESTS else None
        if kind in (POD, NODE):
            return Informer(self._client, kind, self, self._notify, tap=tap)
        # A user may lack the right to any other kind. Being wanted, a missing one is looked for often.
        optional = dataclasses.replace(kind, on_demand=True)
        return Informer(self._client, optional, self, self._notify, tap=tap, enabled=lambda: True)

    def _store_manifest(self, kind: Kind, obj: Object, raw: bytes | None) -> None:
        if raw is not None and not (isinstance(obj, PodInfo) and obj.node_name):
            namespace, _, name = obj.key.rpartition("/")
            self._manifests[kind, obj.key] = Manifest(LIVE, kind, namespace, name, True, Raw(raw))
        elif raw is not None or obj.key not in self._objects.get(type(obj), ()):
            self._manifests.pop((kind, obj.key), None)

    async def _poll_unwatched_kinds(self) -> None:
        while self._listener is None:
            try:
                self._listing = await live.list_cluster(self._client, _POLLED, lambda _: None)
                self._poll_problem = ""
            except ApiError as error:
                self._poll_problem = str(error)
            self._notify()
            await asyncio.sleep(_POLL_SECONDS)
