"""The cluster's recent changes, any of which a scheduler's cache may lack when it decides."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.model.changes import Change, Changes
from scheduler.model.pod import PodInfo

_MAX_EVENTS = 50_000
_DOMAIN_CHANGES = Change.NODE_ADD | Change.NODE_DELETE | Change.NODE_LABELS | Change.NODE_TAINTS


class Event(NamedTuple):
    at: float
    changes: Changes
    # The node that changed, or that the pod is on or nominated for. Empty for any other object.
    node: str = ""
    # For a bound or nominated pod: before and after. A pod deleted while Pending has no node.
    old: PodInfo | None = None
    new: PodInfo | None = None
    # For a pod that was bound, or deleted while it waited: when it was first seen.
    waited_since: float = math.inf

    @property
    def pod(self) -> PodInfo | None:
        return self.new or self.old

    @property
    def is_bind(self) -> bool:
        return self.new is not None and self.waited_since < math.inf

    def is_hidden_from(self, pod: PodInfo) -> bool:
        """Whether `pod`'s scheduler may have missed this pod's addition or growth. It sees its own binds."""
        new = self.new
        is_own = new is not None and self.is_bind and new.scheduler_name == pod.scheduler_name
        return new is not None and bool(new.node_name) and not is_own


@dataclass(slots=True)
class PendingPod:
    pod: PodInfo
    seen_at: float
    is_counted: bool = False


class History:
    def __init__(self, cluster: Cluster, seconds: float) -> None:
        self._cluster = cluster
        self.seconds = seconds
        self._events: deque[Event] = deque()
        # Before this, changes may have gone unrecorded.
        self._complete_since = 0.0

    def add_event(self, event: Event) -> None:
        events = self._events
        events.append(event)
        if len(events) > _MAX_EVENTS:
            self._complete_since = events.popleft().at
        while events[0].at < event.at - self.seconds:
            events.popleft()

    def record_gap(self, now: float) -> None:
        self._complete_since = now

    def is_complete_since(self, time: float) -> bool:
        return time > self._complete_since

    def get_events_since(self, time: float) -> Iterator[Event]:
        """Return the events since `time`, the latest first."""
        return takewhile(lambda event: event.at >= time, reversed(self._events))

    def affects_other_nodes(self, event: Event, pod: PodInfo) -> bool:
        """Whether `event` can affect the feasibility of `pod` on nodes other than the event's."""
        if event.pod is None:
            return bool(event.changes & _DOMAIN_CHANGES and (pod.spread or pod.terms))
        return any(self.are_related(pod, other) for other in (event.old, event.new) if other)

    def are_related(self, pod: PodInfo, other: PodInfo) -> bool:
        if self._has_matching_term(pod, other) or self._has_matching_term(other, pod):
            return True
        if pod.devices and pod.devices.claims and other.devices and other.devices.claims:
            return True
        return pod.namespace == other.namespace and bool(
            any(each.hard and each.selector.matches(other.labels) for each in pod.spread)
            or not set(pod.volumes).isdisjoint(other.volumes)
            or (pod.gang and other.gang and pod.gang.key == other.gang.key)
            or self._cluster.teams is not None
        )

    def _has_matching_term(self, pod: PodInfo, other: PodInfo) -> bool:
        labels = self._cluster.objects.namespace_labels(other.namespace) if pod.terms else {}
        return any(not t.weight and t.matches(other.namespace, other.labels, labels) for t in pod.terms)
