"""What the teams' quotas mean for a pod in the queue. A gang's member is judged with the rest of its unit."""

from collections.abc import Collection, Mapping
from itertools import islice

from scheduler.cache.cluster import Cluster
from scheduler.cache.pod_table import gang_code
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.states import State
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.quota import FairShareKey, QuotaRequest, QuotaViolation, Tier, get_teams
from scheduler.model.changes import Change

_NO_TEAM = FairShareKey(Tier.OTHER)
# A gang is judged at each arrival, so only this many of its members beyond the minimum are looked at.
_MAX_SPARE = 64


class QuotaEvaluator:
    def __init__(self, cluster: Cluster, gangs: Mapping[str, Mapping[QueuedPodInfo, None]]) -> None:
        """`gangs` is the queue's entries by gang."""
        self._cluster = cluster
        self._gangs = gangs

    def take_changed(self) -> Collection[str]:
        teams = get_teams(self._cluster)
        return () if teams is None else teams.take_changed()

    def is_in_team(self, entry: QueuedPodInfo) -> bool:
        teams = get_teams(self._cluster)
        return teams is not None and entry.profile.sharing is not None and teams.is_team(entry.pod.namespace)

    def turn(self, entry: QueuedPodInfo) -> FairShareKey:
        teams = get_teams(self._cluster)
        return _NO_TEAM if teams is None else teams.turn(self._ask(entry))

    def cap(self, entry: QueuedPodInfo) -> QuotaViolation | None:
        teams = get_teams(self._cluster)
        return None if teams is None or entry.profile.sharing is None else teams.cap(self._ask(entry))

    def _ask(self, entry: QueuedPodInfo) -> QuotaRequest:
        grouping, cluster = entry.profile.grouping, self._cluster
        needed = grouping.needed(entry.pod, cluster) if grouping and entry.gang and entry.pod.gang else 0
        if needed <= 0:
            return QuotaRequest((entry.pod,))
        members = self._gangs[entry.gang]
        if len(members) < needed:
            # It cannot start yet, and summing its members at each arrival would cost N * N.
            return QuotaRequest((entry.pod,), needed)
        waiting = (each.pod for each in members if each.state is not State.GATED)
        pods = (pod for pod in waiting if not pod.terminating and pod.uid not in cluster.assumed)
        # Its nominees must all be there, since they count as used already.
        most = None if gang_code(entry.pod) in cluster.nominees.gangs else needed + _MAX_SPARE
        return QuotaRequest(list(islice(pods, most)) or (entry.pod,), needed)


def may_preempt_for(entry: QueuedPodInfo, cap: QuotaViolation) -> bool:
    """Whether evicting pods of its own team is worth a try."""
    return cap.has_lower and not cap.is_passing and entry.pod.may_preempt and entry.profile.preempts


def capped(
    entry: QueuedPodInfo, cap: QuotaViolation, gang: str, failure: SchedulingFailure | None = None
) -> SchedulingFailure:
    """For a unit that is over its cap, in place of any failure that the filters gave. `gang` is a title."""
    profile, failure = entry.profile, failure or SchedulingFailure("", keep_nomination=cap.is_passing)
    if cap.is_error:
        return SchedulingFailure(cap.message, error=True, keep_nomination=True)
    plugins = (profile.grouping if gang else None, profile.sharing)
    return SchedulingFailure(
        cap.message,
        over_quota=True,
        gang=gang,
        plugins=tuple(plugin.name for plugin in plugins if plugin is not None),
        wakes_on=failure.wakes_on | Change.POD_DELETE,
        keep_nomination=failure.keep_nomination,
        unfinished=failure.unfinished,
    )
