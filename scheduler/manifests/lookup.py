"""Finds what a user names on the command line: NAME, KIND/NAME or NAMESPACE/NAME."""

from contextlib import suppress
from typing import NamedTuple

from scheduler.config.errors import ConfigError, quoted, suggestion
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.kinds import (
    DAEMON_SET,
    DEPLOYMENT,
    WORKLOADS,
)
from scheduler.manifests.manifest import Manifest
from scheduler.model.kind import Resource
from scheduler.model.kinds import (
    POD,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    STATEFUL_SET,
)
from scheduler.model.owners import owner_of
from scheduler.model.pod import PodInfo
from scheduler.model.selectors import Selector
from scheduler.plugins.gangs.kinds import GROUP_KINDS, POD_GROUP

_KINDS = {
    word: kind for kind in (POD, *WORKLOADS, POD_GROUP) for word in (kind.name.lower(), kind.plural)
} | {
    "po": POD,
    "deploy": DEPLOYMENT,
    "sts": STATEFUL_SET,
    "ds": DAEMON_SET,
    "rs": REPLICA_SET,
    "rc": REPLICATION_CONTROLLER,
    "pg": POD_GROUP,
}


class _NameQuery(NamedTuple):
    """One interpretation of a name on the command line."""

    # None for any.
    kind: Resource | None
    namespace: str
    name: str

    def matches_kind(self, kind_name: str) -> bool:
        return self.kind is None or self.kind.name == kind_name

    def find_pods(self, snapshot: ClusterSnapshot) -> list[PodInfo]:
        if self.kind in (None, POD) and (pod := snapshot.pods.get(f"{self.namespace}/{self.name}")):
            return [pod]
        return [
            pod
            for pod in snapshot.pods.values()
            if pod.namespace == self.namespace
            and any(name == self.name and self.matches_kind(kind) for kind, name in _list_owners(pod))
        ] or self._find_members(snapshot)

    def _find_members(self, snapshot: ClusterSnapshot) -> list[PodInfo]:
        if not self.matches_kind(POD_GROUP.name):
            return []
        return [
            p
            for p in snapshot.pods.values()
            if p.namespace == self.namespace and get_pod_group_name(p) == self.name
        ]


def get_pod_group_name(pod: PodInfo) -> str | None:
    """Return the name of the pod's PodGroup, of either API group, or None."""
    return pod.gang.owner.partition("/")[2] if pod.gang and pod.gang.form in GROUP_KINDS else None


def find_pods_by_name(snapshot: ClusterSnapshot, words: list[str], namespace: str) -> list[list[PodInfo]]:
    """Return the pods for each name. As in kubectl, a leading kind applies to all names."""
    first, *rest = words
    if rest and not any("/" in word for word in words):
        if len(rest) == 1:
            # KIND NAME, or NAMESPACE NAME.
            with suppress(ConfigError):
                return [find_pods(snapshot, "/".join(words), namespace)]
        if _find_kind(first) and f"{namespace}/{first}" not in snapshot.pods:
            words = [f"{first}/{name}" for name in rest]
    return [find_pods(snapshot, word, namespace) for word in words]


def select_pods(snapshot: ClusterSnapshot, selector: Selector, namespace: str) -> list[PodInfo]:
    matching = [pod for pod in snapshot.pods.values() if selector.matches(pod.labels)]
    if found := [pod for pod in matching if pod.namespace == namespace]:
        return found
    hint = f"; try -n {matching[0].namespace}" if matching else ""
    raise ConfigError("-l", f"no pod in namespace {quoted(namespace)} has these labels{hint}")


def find_pods(snapshot: ClusterSnapshot, text: str, namespace: str) -> list[PodInfo]:
    """Return the pods that `text` names. A workload's name matches all of its pods."""
    readings = _parse_name(text, namespace)
    for reading in readings:
        if pods := reading.find_pods(snapshot):
            return pods
    raise _make_not_found_error(snapshot, readings[0])


def find_manifest(snapshot: ClusterSnapshot, text: str, namespace: str) -> Manifest:
    """Return the named manifest, or one of its pods if the input lacks the workload's template."""
    readings = _parse_name(text, namespace)
    for reading in readings:
        for kind in [reading.kind] if reading.kind else WORKLOADS:
            manifest = snapshot.manifests[kind].get(f"{reading.namespace}/{reading.name}")
            if manifest and manifest.get_field("spec", "template"):
                return manifest
            if manifest and kind is STATEFUL_SET:
                # Copies of one of its pods would all share that pod's claims.
                raise manifest.make_error("has no template here; add its manifest with -f")
        if pods := reading.find_pods(snapshot):
            return snapshot.manifests[POD][min(pods, key=lambda pod: pod.finished or pod.terminating).key]
    raise _make_not_found_error(snapshot, readings[0])


def _parse_name(text: str, namespace: str) -> list[_NameQuery]:
    """Return the interpretations of `text`, the most likely first: a namespace may be named jobs."""
    prefix, _, name = text.rpartition("/")
    by_namespace = _NameQuery(None, prefix or namespace, name)
    kind = _find_kind(prefix)
    return [_NameQuery(kind, namespace, name), by_namespace] if kind else [by_namespace]


def _find_kind(word: str) -> Resource | None:
    return _KINDS.get(word.partition(".")[0].lower())


def _list_owners(pod: PodInfo) -> tuple[tuple[str, str], ...]:
    """Return the pod's workload, and for a Deployment also its ReplicaSet."""
    return (owner_of(pod), pod.controlled_by) if pod.controller else ()


def _make_not_found_error(snapshot: ClusterSnapshot, query: _NameQuery) -> ConfigError:
    what = query.kind.name if query.kind and query.kind is not POD else "pod"
    problem = f"no {what} is named {quoted(query.name)} in namespace {quoted(query.namespace)}"
    known = {(each.kind.name, each.namespace, each.name) for each in snapshot.list_workloads()}
    for kind in GROUP_KINDS.values():
        known |= {(kind.name, each.namespace, each.name) for each in snapshot.manifests[kind].values()}
    for pod in snapshot.pods.values():
        known |= {(kind, pod.namespace, name) for kind, name in ((POD.name, pod.name), *_list_owners(pod))}
    places = sorted((namespace, name) for kind, namespace, name in known if query.matches_kind(kind))
    if (query.namespace, query.name) in places:
        return ConfigError("", f"{quoted(query.name)} has no pods")
    if elsewhere := next((namespace for namespace, name in places if name == query.name), None):
        return ConfigError("", f"{problem}; try -n {elsewhere}")
    neighbours = [name for namespace, name in places if namespace == query.namespace]
    hint = suggestion(query.name, neighbours[:5000])
    return ConfigError("", f"{problem}; {hint}" if hint.startswith("did") else problem)
