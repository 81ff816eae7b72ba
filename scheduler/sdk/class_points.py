"""Each extension point over a user's Plugin: views go in, and what comes out is checked."""

from collections.abc import Iterator
from typing import Any, override

from scheduler.cache import cluster as cache
from scheduler.cache.arrays import Scores
from scheduler.cache.rows import Rows
from scheduler.framework import interface
from scheduler.framework.failure import NoRemedy
from scheduler.framework.filtering import Attempt, Diagnosis
from scheduler.framework.interface import Binding, Fault, Reject, Rejection, Skip, Wait
from scheduler.framework.preemption import PostFilter, Preemption, get_awaited_victims
from scheduler.framework.quota import NOT_OWED
from scheduler.framework.spec import Plugin, Scope
from scheduler.framework.victim_gangs import GANG_STAYS
from scheduler.framework.victim_rule import VictimRule
from scheduler.framework.victims import completed
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.sdk import answers
from scheduler.sdk.answers import guarded
from scheduler.sdk.authoring import Evict
from scheduler.sdk.views import Cluster, Nodes, Pod


class _Point(Plugin):
    user: Any

    def _state(self, state: object) -> object:
        return answers.hashable(state) if self.user.cacheable else state


class _PreEnqueue(_Point, interface.PreEnqueue):
    @guarded
    @override
    def pre_enqueue(self, pod: PodInfo, cluster: cache.Cluster) -> Reject | None:
        return answers.rejection(self.user.pre_enqueue(Pod(pod), Cluster(cluster)))


class _QueueSort(_Point, interface.QueueSort):
    @guarded
    @override
    def sort_key(self, pod: PodInfo, queued_at: float) -> tuple[float, ...]:
        return answers.sort_key(self.user.sort_key(Pod(pod), queued_at))


class _PreFilter(_Point, interface.PreFilter[object]):
    @guarded
    @override
    def pre_filter(self, pod: PodInfo, cluster: cache.Cluster) -> object:
        if not hasattr(self.user, "pre_filter"):
            return Pod(pod)
        state = self.user.pre_filter(Pod(pod), Cluster(cluster))
        return answers.rejection(state) if isinstance(state, Reject) else self._state(state)


class _Filter(_PreFilter, interface.Filter[object]):
    @guarded
    @override
    def filter(self, state: object, rows: Rows) -> list[Rejection]:
        nodes = Nodes(rows)
        rules = self.user.filter(state, nodes)
        if not isinstance(rules, Iterator | list):
            raise Fault("filter must yield pairs of a mask and a message")
        checked = [answers.rule(rule, rows.size) for rule in rules]
        return [Rejection(mask, message, nodes._pod_reads > 0) for mask, message in checked]

    @override
    def recheck(self, state: object, rows: Rows) -> list[Rejection]:
        # A filter that is not cacheable may count what its own Reserve took, and refuse the pod for that.
        return self.filter(state, rows) if self.spec.scope is Scope.NODE_PODS else []


class _PostFilter(_Point, PostFilter):
    @guarded
    @override
    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis, rule: VictimRule) -> Preemption | NoRemedy:
        cluster, infos = attempt.cluster, attempt.cluster.nodes.infos
        node = cluster.nominated_node(attempt.pod.uid)
        # Asked again while its victims are leaving, a plugin would pick more.
        awaited = get_awaited_victims(cluster, node, rule, by_eviction=True)
        if awaited and attempt.suits(cluster.row_of(node)):
            return NoRemedy("", keep_nomination=True, awaited=awaited)
        reasons = {infos[row].name: r.message for r in reversed(diagnosis.reasons) for row in r.rows.tolist()}
        answer = self.user.post_filter(Pod(attempt.pod), reasons, Cluster(cluster))
        if isinstance(answer, Evict):
            preemption = answers.eviction(answer, attempt.pod, cluster)
            # The plugin cannot be blamed for not knowing the pod's gang, or the teams' quotas.
            if not all(map(rule.allows, preemption.victims)):
                return NoRemedy("")
            in_gang = any(victim.gang for victim in preemption.victims)
            if not in_gang and cluster.teams is None:
                return preemption
            why_not = NoRemedy(GANG_STAYS if in_gang else NOT_OWED, wakes_on=Change.GROUP)
            return completed(attempt, rule, preemption) or why_not
        rejection = answers.rejection(answer, "Evict, Reject or None")
        return NoRemedy(rejection.message if rejection else "", keep_nomination=True)


class _PreScore(_Point, interface.PreScore[object]):
    @guarded
    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> object:
        if not hasattr(self.user, "pre_score"):
            return Pod(pod)
        return self._state(self.user.pre_score(Pod(pod), Nodes(feasible)))


class _Score(_PreScore, interface.Score[object]):
    @guarded
    @override
    def score(self, state: object, rows: Rows) -> Scores:
        return answers.raw_scores(self.user.score(state, Nodes(rows)), rows.size)

    @guarded
    @override
    def normalize(self, state: object, raw: Scores) -> Scores:
        normalize = getattr(self.user, "normalize", None)
        # A copy, for `raw` may be the memo's own array.
        return answers.final_scores(normalize(state, raw.copy()) if normalize else raw, len(raw))


class _Reserve(_Point, interface.Reserve):
    @guarded
    @override
    def reserve(self, pod: PodInfo, node: str, cluster: cache.Cluster) -> Reject | None:
        if not hasattr(self.user, "reserve"):
            return None
        return answers.rejection(self.user.reserve(Pod(pod), node, Cluster(cluster)))

    @guarded
    @override
    def unreserve(self, pod: PodInfo, node: str, cluster: cache.Cluster) -> None:
        if hasattr(self.user, "unreserve"):
            self.user.unreserve(Pod(pod), node, Cluster(cluster))


class _Permit(_Point, interface.Permit):
    @guarded
    @override
    def permit(self, pod: PodInfo, node: str, cluster: cache.Cluster) -> Wait | Reject | None:
        return answers.verdict(self.user.permit(Pod(pod), node, Cluster(cluster)))


class _PreBind(_Point, interface.PreBind):
    @guarded
    @override
    def pre_bind(self, pod: PodInfo, node: str, cluster: cache.Cluster) -> Wait | Reject | None:
        return answers.verdict(self.user.pre_bind(Pod(pod), node, Cluster(cluster)))


class _Bind(_Point, interface.Bind):
    @guarded
    @override
    def bind(self, pod: PodInfo, node: str, cluster: cache.Cluster) -> Binding | Skip:
        return answers.binding(self.user.bind(Pod(pod), node, Cluster(cluster)))


class _PostBind(_Point, interface.PostBind):
    @guarded
    @override
    def post_bind(self, pod: PodInfo, node: str, cluster: cache.Cluster) -> None:
        self.user.post_bind(Pod(pod), node, Cluster(cluster))


# The point that each of a user's methods brings. A class comes before its own bases, as Python requires.
BY_METHOD: dict[str, type[Plugin]] = {
    "pre_enqueue": _PreEnqueue,
    "sort_key": _QueueSort,
    "filter": _Filter,
    "pre_filter": _PreFilter,
    "post_filter": _PostFilter,
    "score": _Score,
    "pre_score": _PreScore,
    "reserve": _Reserve,
    "unreserve": _Reserve,
    "permit": _Permit,
    "pre_bind": _PreBind,
    "bind": _Bind,
    "post_bind": _PostBind,
}
