"""What the engine lets others read. Only the engine changes any of it."""

from collections import Counter
from collections.abc import Iterator, Mapping

from scheduler.cache.cluster import Cluster
from scheduler.cache.pod_table import REPLACEMENT_PLACEHOLDER, STARVATION_PLACEHOLDER
from scheduler.engine.binding.committer import BindingCommitter
from scheduler.engine.binding.placements import Placements
from scheduler.engine.contention.coordinator import ContentionCoordinator
from scheduler.engine.gangs.coordinator import GangCoordinator
from scheduler.engine.planning.planner import Planner
from scheduler.engine.queue.enqueuer import PodEnqueuer
from scheduler.engine.queue.states import State
from scheduler.engine.reservations.degraded_gangs import DegradedGangTracker
from scheduler.framework.profile import Profile
from scheduler.framework.quota import FairShareKey
from scheduler.model.pod import PodInfo


class EngineReader:
    cluster: Cluster
    _enqueuer: PodEnqueuer
    _gangs: GangCoordinator
    _degraded_gangs: DegradedGangTracker
    _planner: Planner
    _placements: Placements
    _bindings: BindingCommitter
    _contention: ContentionCoordinator

    @property
    def profiles(self) -> Mapping[str, Profile]:
        return self._enqueuer.profiles

    @property
    def unclaimed(self) -> Mapping[str, PodInfo]:
        """By UID: the pending pods that no profile of ours serves."""
        return self._enqueuer.unclaimed

    @property
    def waiting(self) -> int:
        """How many assumed pods wait at Permit or PreBind, or for the rest of their gang."""
        return len(self.cluster.assumed) - self.count(State.BINDING)

    @property
    def preemption_attempts(self) -> int:
        return self._planner.preemption_attempts

    @property
    def gang_attempts(self) -> Mapping[str, int]:
        return self._gangs.results

    @property
    def pending_gangs(self) -> int:
        return len(self._enqueuer.queue.gangs)

    def count_degraded_gangs(self) -> int:
        """Those that have run with too few members for long enough to be reported."""
        return self._degraded_gangs.count_reported()

    def count_deferred_pods(self) -> Counter[str]:
        """By the name of a scheduler for which they are deferred."""
        return self._enqueuer.queue.deferred.count_by_scheduler()

    def get_oldest_deferral_time(self) -> float | None:
        return min((group.since for group in self._enqueuer.queue.deferred.groups.values()), default=None)

    def get_fenced_nodes(self) -> list[str]:
        """Those that have a fence of ours, or are about to."""
        return list(self._contention.fences.fences)

    @property
    def fence_denial(self) -> str:
        """Why the last fence could not be set. Empty if it was."""
        return self._contention.fences.denial

    def count_reservations(self) -> dict[str, int]:
        """For how many members of gangs capacity is held, by the reason."""
        roles = self.cluster.nominees.roles
        return {
            "replacement": int((roles == REPLACEMENT_PLACEHOLDER).sum()),
            "saved": int((roles == STARVATION_PLACEHOLDER).sum()),
        }

    @property
    def arrivals(self) -> Mapping[tuple[str, str], int]:
        """How often a pod has entered each state of the queue, by that state and the cause."""
        return self._enqueuer.queue.arrivals

    def count(self, state: State) -> int:
        return self._enqueuer.queue.sizes[state]

    def pending(self) -> Iterator[tuple[PodInfo, State]]:
        """Our pods that the watch has not shown bound."""
        return ((entry.pod, entry.state) for entry in self._enqueuer.queue.entries.values())

    def turn(self, uid: str) -> FairShareKey:
        """That of one of those pods, with its gang."""
        return self._enqueuer.queue.quota_evaluator.turn(self._enqueuer.queue.entries[uid])

    def count_waiting_by_namespace(self) -> Counter[tuple[str, bool]]:
        """Those that are neither gated nor placed, by namespace and by whether a quota stops them."""
        return Counter(
            (entry.pod.namespace, entry.over_quota)
            for entry in self._enqueuer.queue.entries.values()
            if entry.state not in (State.GATED, State.WAITING, State.BINDING)
        )

    def get_pending_pod(self, uid: str) -> PodInfo | None:
        """The latest version of one of those."""
        entry = self._enqueuer.queue.entries.get(uid)
        return entry.pod if entry else None

    def is_placed(self, uid: str) -> bool:
        """Whether a pending pod is on its way to a Binding. A gang's unfinished attempt does not count."""
        entry = self._enqueuer.queue.entries.get(uid)
        return entry is not None and entry.state in (State.WAITING, State.BINDING)

    def get_waiting_node(self, uid: str) -> str:
        """The node on which a pod waits at Permit or PreBind, if it does and is to be nominated to it."""
        placement = self._placements.by_uid.get(uid)
        if placement is None or placement.entry.state is not State.WAITING:
            return ""
        return placement.node if self._bindings.nominates_waiting_pods else ""

    def get_nominated_node(self, uid: str) -> str:
        """The pod's nominated node, even while its gang's attempt has withdrawn the nomination."""
        placement = self._placements.by_uid.get(uid)
        if placement is not None and placement.entry.state is State.PLANNING:
            return placement.nominated_before
        return self.cluster.nominated_node(uid)

    def get_oldest_arrival_time(self) -> float | None:
        """Among the pending pods that are neither gated nor at their quota's max."""
        entries = (entry for entry in self._enqueuer.queue.entries.values() if not _is_at_max(entry.pod))
        return min((entry.arrived_at for entry in entries if entry.state is not State.GATED), default=None)

    def rejections(self) -> Counter[tuple[str, str]]:
        """The unschedulable pods, by (plugin that rejected them, profile)."""
        unschedulable_pods = self._enqueuer.queue.unschedulable_pods
        return Counter(
            (plugin, entry.profile.name) for entry in unschedulable_pods for plugin in entry.rejected_by
        )


def _is_at_max(pod: PodInfo) -> bool:
    """By its condition, since a standby has no verdicts of its own."""
    return pod.not_scheduled is not None and pod.not_scheduled.reason == "QuotaExceeded"
