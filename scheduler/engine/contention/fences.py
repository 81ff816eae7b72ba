"""The fences on nodes. A fence is a NoSchedule taint that our pods ignore and other schedulers honour.

    requested --(the watch shows it)--> present --(other schedulers have seen it too)--> active
    active --(no longer needed)--> draining --(our Bindings there have been seen)--> removing --> gone

It is level-triggered: a fence of ours that nothing needs is removed, whichever leader set it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from scheduler.cache.cluster import Cluster
from scheduler.engine.contention.foreign_pods import ForeignPodTracker
from scheduler.engine.effects import Effect, SetFence

# The time allowed for another scheduler's watch to show what ours has shown.
PROPAGATION_SECONDS = 0.4
_LINGER_SECONDS = 0.6
_RESEND_SECONDS = 3
_RESEND_AFTER_DENIAL_SECONDS = 10
# A fence that is still needed is denied again well within this time.
_DENIAL_SECONDS = 600
# Another Berth's fence is removed at this age. If that Berth still runs, it sets the fence again.
FOREIGN_FENCE_TIMEOUT = 600
MAX_FENCES = 4096


@dataclass(slots=True)
class Fence:
    needed_at: float = -math.inf
    sent_at: float = -math.inf
    # When our watch showed the taint. Infinite while it is absent.
    seen_at: float = math.inf
    # From this time on, no other scheduler assumes a pod on the node unless the pod tolerates the taint.
    active_at: float = math.inf
    # The node's last gain of capacity before `active_at`.
    gained_at: float = math.inf
    # While it drains: the UIDs of our pods that are assumed on the node, and when the last was seen.
    assumed_uids: list[str] | None = None
    assumed_at: float = -math.inf
    is_removing: bool = False


class FenceTable:
    def __init__(
        self, cluster: Cluster, tracker: ForeignPodTracker, owner: str, effects: list[Effect]
    ) -> None:
        # By node name: all of our fences, and those that decisions may rely on.
        self.fences: dict[str, Fence] = {}
        self.active: dict[str, Fence] = {}
        # By node name: another Berth's owner name, and when to remove its fence.
        self.foreign: dict[str, tuple[str, float]] = {}
        # Why the API server denied the last write. Empty once a fence has been set, or none is needed.
        self.denial = ""
        self._denied_at = -math.inf
        self._cluster = cluster
        self._tracker = tracker
        self._owner = owner
        self._effects = effects

    def is_denied(self, now: float) -> bool:
        return now - self._denied_at < _RESEND_AFTER_DENIAL_SECONDS

    def record_denial(self, message: str, now: float) -> None:
        self.denial, self._denied_at = message, now

    def update_node(self, name: str, owner: str, now: float) -> None:
        """The node's fence has changed. `owner` is empty if it has none, or the node is gone."""
        self._tracker.version += 1
        self.foreign.pop(name, None)
        if owner == self._owner:
            self.fences.setdefault(name, Fence()).seen_at = now
            self.denial, self._denied_at = "", -math.inf
            return
        if owner:
            self.foreign[name] = owner, now + FOREIGN_FENCE_TIMEOUT
        self.active.pop(name, None)
        if (fence := self.fences.pop(name, None)) is not None and not fence.is_removing:
            self.fences[name] = Fence(needed_at=fence.needed_at)

    def request(self, nodes: Iterable[str], now: float) -> None:
        """Keep these nodes fenced for a moment. The caller repeats it for as long as it needs them."""
        for name in nodes:
            if (fence := self.fences.get(name)) is None and len(self.fences) < MAX_FENCES:
                fence = self.fences[name] = Fence()
            if fence is not None:
                fence.needed_at = now

    def tick(self, now: float) -> None:
        if now - self._denied_at > _DENIAL_SECONDS:
            self.denial = ""
        for name, fence in list(self.fences.items()):
            if self._cluster.node(name) is None:
                del self.fences[name]
            elif fence.is_removing:
                self._send(name, fence, now, is_present=False)
            elif now - fence.needed_at <= _LINGER_SECONDS:
                self._raise_fence(name, fence, now)
            elif fence.seen_at == math.inf:
                del self.fences[name]
            else:
                self._drain_fence(name, fence, now)
        for name, (owner, expires_at) in self.foreign.items():
            if now >= expires_at:
                self.foreign[name] = owner, now + FOREIGN_FENCE_TIMEOUT
                self._effects.append(SetFence(name, owner, is_present=False))

    def _raise_fence(self, name: str, fence: Fence, now: float) -> None:
        fence.assumed_uids = None
        if fence.seen_at == math.inf:
            # A node has one taint for each key and effect.
            if name not in self.foreign:
                self._send(name, fence, now, is_present=True)
        elif name not in self.active and now - fence.seen_at >= PROPAGATION_SECONDS:
            if fence.active_at == math.inf:
                fence.active_at, fence.gained_at = now, self._tracker.get_last_gain(name)
            self.active[name] = fence
            self._tracker.version += 1

    def _drain_fence(self, name: str, fence: Fence, now: float) -> None:
        """Other schedulers must see our pods on the node before they see the fence go."""
        if fence.assumed_uids is None:
            self.active.pop(name, None)
            self._tracker.version += 1
            fence.assumed_uids, fence.assumed_at = [pod.uid for pod in self._cluster.pods_on(name)], now
        fence.assumed_uids = [uid for uid in fence.assumed_uids if uid in self._cluster.assumed]
        if fence.assumed_uids:
            fence.assumed_at = now
        elif now - fence.assumed_at >= PROPAGATION_SECONDS:
            fence.is_removing, fence.sent_at = True, -math.inf
            self._send(name, fence, now, is_present=False)

    def _send(self, name: str, fence: Fence, now: float, *, is_present: bool) -> None:
        if now - fence.sent_at >= _RESEND_SECONDS and not self.is_denied(now):
            fence.sent_at = now
            self._effects.append(SetFence(name, self._owner, is_present))
