"""The web page's data sources: files that are read once, or a watched API server."""

from collections.abc import Callable
from functools import partial

import msgspec
from yarl import URL

from scheduler.explain.cluster_status_builder import ClusterStatusBuilder
from scheduler.kube.client import Client, pod_path
from scheduler.kube.errors import ApiError
from scheduler.manifests.manifest import LIVE, Manifest, get_nested
from scheduler.model.kinds import POD
from scheduler.model.pod import PodInfo
from scheduler.watch.cluster_watcher import ClusterCopy, ClusterWatcher


class FileSource:
    is_live = False
    problem = ""

    def __init__(self, title: str, builder: ClusterStatusBuilder) -> None:
        self.title = title
        self._builder = builder

    def get_builder_factory(self) -> Callable[[], ClusterStatusBuilder]:
        return lambda: self._builder

    async def fetch_manifest(self, pod: PodInfo) -> None:
        return None


class ClusterSource:
    is_live = True

    def __init__(
        self, client: Client, watcher: ClusterWatcher, builder: Callable[[ClusterCopy], ClusterStatusBuilder]
    ) -> None:
        self.title = str(URL(client.credentials.server).with_user(None))
        self._client = client
        self._watcher = watcher
        self._make_builder = builder

    @property
    def problem(self) -> str:
        return self._watcher.problem

    def get_builder_factory(self) -> Callable[[], ClusterStatusBuilder] | None:
        return partial(self._make_builder, self._watcher.copy_cluster()) if self._watcher.synced else None

    async def fetch_manifest(self, pod: PodInfo) -> Manifest | None:
        """A bound pod's recorded scores are in its annotations, which the watcher does not keep."""
        try:
            body = await self._client.get(pod_path(pod.namespace, pod.name))
        except ApiError:
            return None
        raw = msgspec.Raw(msgspec.json.encode(body))
        is_same = get_nested(body, "metadata", "uid") == pod.uid
        return Manifest(LIVE, POD, pod.namespace, pod.name, True, raw) if is_same else None
