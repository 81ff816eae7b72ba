"""The kubelets of all nodes: they start bound pods and finish deletions. They admit every pod."""

from collections.abc import Callable

from scheduler.model.kinds import POD
from scheduler.simulation.api_server.registry import Registry
from scheduler.simulation.api_server.store import Change, Manifest, get_key


class Kubelet:
    def __init__(self, registry: Registry, get_delay_seconds: Callable[[], float]) -> None:
        """`get_delay_seconds` gives the time that one pod takes to start or to stop."""
        self._registry = registry
        self._get_delay_seconds = get_delay_seconds
        registry.store.subscribe(POD, self._observe_change)

    def _observe_change(self, change: Change) -> None:
        old, new = change.old or {"metadata": {}, "spec": {}}, change.new
        if new is None or "nodeName" not in new["spec"]:
            return
        if "nodeName" not in old["spec"]:
            self._registry.clock.call_later(self._get_delay_seconds(), self._start_pod, new)
        if "deletionTimestamp" in new["metadata"] and "deletionTimestamp" not in old["metadata"]:
            delay = min(self._get_delay_seconds(), new["metadata"]["deletionGracePeriodSeconds"])
            self._registry.clock.call_later(delay, self._remove_pod, new)

    def _start_pod(self, pod: Manifest) -> None:
        if (current := self._find_current_version(pod)) and current["status"]["phase"] == "Pending":
            status = {"phase": "Running", "startTime": self._registry.clock.format_timestamp()}
            self._registry.patch_object(POD, get_key(pod), {"status": status}, "status")

    def _remove_pod(self, pod: Manifest) -> None:
        if self._find_current_version(pod):
            self._registry.delete_object(POD, get_key(pod), {"gracePeriodSeconds": 0})

    def _find_current_version(self, pod: Manifest) -> Manifest | None:
        current = self._registry.store.get_objects(POD).get(get_key(pod))
        return current if current and current["metadata"]["uid"] == pod["metadata"]["uid"] else None
