"""Which pending pods are ours, under which profile, and whether and where they may queue."""

import math
from collections.abc import Iterable

from scheduler.cache.cluster import Cluster
from scheduler.engine.effects import Effect, ReportPluginError, ReportSkipped
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.scheduling_queue import Backoff, SchedulingQueue
from scheduler.engine.queue.states import QUEUED
from scheduler.engine.time_budget import TimeBudget
from scheduler.framework.interface import CreationOrder, PluginError
from scheduler.framework.profile import Profile
from scheduler.model.changes import Changes
from scheduler.model.pod import PodInfo


class PodEnqueuer:
    def __init__(self, cluster: Cluster, backoff: Backoff, budget: TimeBudget, effects: list[Effect]) -> None:
        self.profiles: dict[str, Profile] = {}
        self.queue = SchedulingQueue(
            cluster, backoff, budget, self._gate, self._sort_key, self._get_creation_order
        )
        # Pending pods that are not ours to place, by UID. A new profile may yet claim them.
        self.unclaimed: dict[str, PodInfo] = {}
        self._cluster = cluster
        self._effects = effects

    def set_profiles(self, profiles: Iterable[Profile], now: float) -> None:
        self.profiles = {profile.name: profile for profile in profiles}
        self._share()
        for entry in list(self.queue.entries.values()):
            # One whose attempt is under way follows when that has failed.
            if entry.state in QUEUED:
                self.follow_profile(entry, now)
        for uid in list(self.unclaimed):
            self.add(self.unclaimed.pop(uid), now)

    def add(self, pod: PodInfo, now: float) -> None:
        profile = self.profiles.get(pod.scheduler_name)
        if profile is None or pod.terminating:
            self.unclaimed[pod.uid] = pod
        else:
            self.queue.add(pod, profile, now)

    def is_current(self, entry: QueuedPodInfo) -> bool:
        """Whether the pod still has the profile and the gang with which its attempt began."""
        return (
            self.profiles.get(entry.pod.scheduler_name) is entry.profile
            and entry.gang == entry.get_current_gang_key()
        )

    def follow_profile(self, entry: QueuedPodInfo, now: float) -> None:
        profile = self.profiles.get(entry.pod.scheduler_name)
        if profile is None:
            self._release_pod(entry)
        elif profile is not entry.profile:
            entry.profile = profile
            self.queue.activate(entry, now, "ProfileUpdate")

    def requeue_untried(self, entries: Iterable[QueuedPodInfo], now: float, cause: str) -> None:
        """For pods that were taken from the queue and then not tried."""
        for entry in entries:
            self.queue.activate(entry, now, cause)
            self.follow_profile(entry, now)

    def skip(self, entry: QueuedPodInfo) -> None:
        """The pod is being deleted, and only a finalizer keeps it."""
        self._effects.append(ReportSkipped(entry.pod))
        self._release_pod(entry)

    def _share(self) -> None:
        """Tell the cluster whether teams share it."""
        sharing = {name: each.sharing for name, each in self.profiles.items() if each.sharing is not None}
        teams = next((plugin.teams(self._cluster) for plugin in sharing.values()), None)
        if teams is not None:
            suppliers = (profile.supplier for profile in self.profiles.values())
            teams.serve(frozenset(sharing), next(filter(None, suppliers), None))
        self._cluster.teams = teams

    def _release_pod(self, entry: QueuedPodInfo) -> None:
        self.queue.remove(entry)
        self.unclaimed[entry.pod.uid] = entry.pod

    def _gate(self, entry: QueuedPodInfo) -> Changes | None:
        for plugin in entry.profile.pre_enqueue:
            try:
                if plugin.pre_enqueue(entry.pod, self._cluster) is None:
                    continue
            except Exception as error:
                if entry.rejected_by != (plugin.name,):
                    self._report(entry, PluginError("PreEnqueue", plugin.name, error))
            entry.rejected_by = (plugin.name,)
            return plugin.spec.wakes_on
        return None

    def _sort_key(self, entry: QueuedPodInfo) -> tuple[float, ...]:
        plugin = entry.profile.queue_sort
        try:
            return plugin.sort_key(entry.pod, entry.queued_at)
        except Exception as error:
            self._report(entry, PluginError("QueueSort", plugin.name, error))
            return (math.inf,)

    def _get_creation_order(self, entry: QueuedPodInfo) -> CreationOrder | None:
        grouping = entry.profile.grouping
        if grouping is None or entry.profile.queue_sort.spec.reads_names:
            return None
        return grouping.creation_order(entry.pod, self._cluster)

    def _report(self, entry: QueuedPodInfo, error: PluginError) -> None:
        self._effects.append(ReportPluginError(entry.pod, str(error)))
