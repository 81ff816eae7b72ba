"""Splits a gang's members by how close together they ask to be. A constraint covers those that carry it."""

from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.framework.interface import Grouping
from scheduler.framework.profile import Profile
from scheduler.model.affinity import PodTerm
from scheduler.model.gangs import Level, TopologyDomain
from scheduler.model.pod import PodInfo

_MAX_TERMS = 8


class GangPodSet(NamedTuple):
    members: list[QueuedPodInfo]
    # The narrowest first. The last is the required one, or None if the members may be anywhere.
    levels: list[Level | None]


class Confined(NamedTuple):
    """A member that may go only into one area, as a cycle's subject."""

    entry: QueuedPodInfo
    area: TopologyDomain

    @property
    def pod(self) -> PodInfo:
        pod = self.entry.pod
        return replace(pod, gang=replace(pod.gang, area=self.area)) if pod.gang else pod

    @property
    def profile(self) -> Profile:
        return self.entry.profile


def split_into_pod_sets(
    members: list[QueuedPodInfo], grouping: Grouping, cluster: Cluster
) -> list[GangPodSet]:
    """The largest first, with those that require a level before those that prefer one."""
    term = _find_member_affinity(members, cluster)
    by_keys: dict[tuple[str, str], list[QueuedPodInfo]] = {}
    for entry in members:
        pod = entry.pod
        required, preferred = (pod.gang.required, pod.gang.preferred) if pod.gang else ("", "")
        if term and not preferred and (term in pod.terms or _selects(term, pod, cluster)):
            # The term's own filter enforces it. All that it lacks is a good domain for the first member.
            preferred = term.topology_key
        if required or preferred:
            by_keys.setdefault((required, preferred), []).append(entry)
    ordered = sorted(by_keys, key=lambda keys: (not keys[0], -len(by_keys[keys])))
    return [GangPodSet(by_keys[keys], get_levels(grouping, *keys)) for keys in ordered]


def get_levels(grouping: Grouping, required: str, preferred: str) -> list[Level | None]:
    widest = grouping.level(required)
    keys = grouping.level(required, preferred).keys
    narrower = [Level(keys[:length]) for length in range(len(keys), len(widest.keys), -1)]
    return [*narrower, widest if required else None]


def _find_member_affinity(members: list[QueuedPodInfo], cluster: Cluster) -> PodTerm | None:
    """A required affinity term of one member that selects a member."""
    terms = dict.fromkeys(
        term for entry in members for term in entry.pod.terms if not term.anti and not term.weight
    )
    for term in islice(terms, _MAX_TERMS):
        if any(_selects(term, entry.pod, cluster) for entry in members):
            return term
    return None


def _selects(term: PodTerm, pod: PodInfo, cluster: Cluster) -> bool:
    return term.matches(pod.namespace, pod.labels, cluster.objects.namespace_labels(pod.namespace))
