"""One scheduling cycle: filter, score and choose, or else preempt. It changes nothing in the cluster."""

import dataclasses
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple, Protocol

import numpy as np

from scheduler.cache.arrays import Floats
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.engine.contention.headroom import Headroom
from scheduler.engine.cycle.extenders import NodeQuestions, Steps, ask_about_victims, chosen_victims
from scheduler.engine.time_budget import TimeBudget
from scheduler.framework.failure import NoRemedy, SchedulingFailure
from scheduler.framework.filtering import Attempt, Diagnosis
from scheduler.framework.interface import PluginError, Stopwatch, WarmUp, warming
from scheduler.framework.preemption import Preemption
from scheduler.framework.profile import Profile
from scheduler.framework.quota import get_victim_rule
from scheduler.framework.result_cache import PluginResultCache
from scheduler.framework.scoring import PluginScores, ranking, score_nodes
from scheduler.framework.victim_rule import VictimRule
from scheduler.model.affinity import ANY_NODE
from scheduler.model.changes import ANY_CHANGE, Change
from scheduler.model.pod import PodInfo

_NO_NODES = SchedulingFailure("no nodes available to schedule pods", wakes_on=Change.NODE_ADD)
_NO_CANDIDATE = NoRemedy("the extenders left no candidate node.", about_preemption=True)


class Subject(Protocol):
    """The pod is read anew after each call to an extender, since it may have been edited meanwhile."""

    @property
    def pod(self) -> PodInfo: ...

    @property
    def profile(self) -> Profile: ...


class _Fixed(NamedTuple):
    pod: PodInfo
    profile: Profile


@dataclass(slots=True)
class Decision:
    """Its arrays are valid until the next cycle, and its rows until a node is deleted."""

    feasible: Rows
    node: str | None = None
    # Empty when there was only one node to choose.
    scores: list[PluginScores] = field(default_factory=list)
    ranking: Floats | None = None
    # The winner's place among the feasible nodes, and how many had its total.
    position: int = 0
    tied: int = 1
    # No feasible node has headroom for the pods of these schedulers, so `node` must not be used yet.
    deferred_for: tuple[str, ...] = ()
    # The rest is for a pod that no node takes.
    failure: SchedulingFailure | None = None
    preemption: Preemption | None = None
    post_filtered: bool = False

    @property
    def message(self) -> str:
        return self.failure.message if self.failure else ""

    def feasible_nodes(self) -> list[str]:
        return [node.name for node in self.feasible.nodes()]


class Cycle:
    def __init__(
        self,
        cluster: Cluster,
        random: Random,
        budget: TimeBudget,
        result_cache: PluginResultCache,
        headroom: Headroom,
    ) -> None:
        self._cluster = cluster
        self.random = random
        self._budget = budget
        self.result_cache = result_cache
        self.headroom = headroom

    def run(self, pod: PodInfo, profile: Profile, *, preempt: bool = True) -> Decision:
        """`decide` at once, without the extenders."""
        profile = dataclasses.replace(profile, extenders=()) if profile.extenders else profile
        steps = self.decide(_Fixed(pod, profile), preempt=preempt)
        try:
            while True:
                next(steps)
        except StopIteration as stop:
            decision: Decision = stop.value
        return decision

    def decide(
        self,
        subject: Subject,
        watch: Stopwatch | None = None,
        *,
        preempt: bool,
        rule: VictimRule | None = None,
    ) -> Steps[Decision]:
        """It stops to ask extenders, and while caches are filled.

        The default rule is that of a pod in no gang. Raises AttemptError.
        """
        profile, cluster = subject.profile, self._cluster
        questions = _build_node_questions(subject, rule) if profile.extenders else None
        if _has_rules(subject.pod):
            yield from self._warm_up(profile.warm_ups, "PreFilter", subject.pod)
        cold = preempt
        while True:
            if problem := profile.problem_with(subject.pod):
                return self._refused(SchedulingFailure(problem, len(cluster), keep_nomination=True))
            if not cluster.nodes.infos:
                return self._refused(_NO_NODES)
            attempt = profile.attempt(subject.pod, cluster, self.random, watch)
            nominated = None if questions and questions.asked else self._nominated(attempt)
            feasible = nominated or attempt.feasible(self.result_cache, watch)
            if questions is not None and questions.needed(feasible):
                yield from questions.ask(subject.pod, feasible, nominated=nominated is not None)
                continue
            allowed = questions.allowed(feasible) if questions else feasible
            if allowed.size or not cold or not get_victim_rule(subject.pod, cluster).may_find_any(cluster):
                break
            cold = False
            if not (yield from self._warm_up(profile.post_filter_warm_ups, "PostFilter", subject.pod)):
                break

        if allowed.size:
            decision = self._choose(attempt, profile, allowed, questions, watch)
            if not self.headroom.is_needed:
                return decision
            return self._require_headroom(decision, attempt, profile, questions)
        diagnosis = attempt.diagnose()
        if questions:
            questions.blame(feasible, diagnosis)
        failure = SchedulingFailure(
            diagnosis.pod_reason or diagnosis.tally(),
            len(cluster),
            plugins=diagnosis.plugins,
            unfinished=diagnosis.unfinished,
            wakes_on=diagnosis.wakes_on,
            keep_nomination=True,
            redacted_names=tuple(diagnosis.redacted_names),
        )
        if not preempt or not profile.post_filters:
            return self._refused(failure)
        rule = rule or get_victim_rule(subject.pod, cluster)
        decision = self._post_filter(attempt, profile, diagnosis, rule, failure, watch)
        if profile.extenders:
            yield from self._offer_victims(subject, rule, decision)
        return decision

    def _warm_up(self, plugins: tuple[WarmUp, ...], point: str, pod: PodInfo) -> Steps[bool]:
        """Whether it paused, after which the filters must be prepared anew."""
        paused = False
        for _ in warming(plugins, point, pod, self._cluster):
            if not self._budget.has_time():
                paused = True
                yield None
        return paused

    def _nominated(self, attempt: Attempt) -> Rows | None:
        """The node that was cleared for the pod, if the pod now fits there."""
        if not self._cluster.nominees.pods:
            return None
        row = self._cluster.row_of(self._cluster.nominated_node(attempt.pod.uid))
        if row < 0:
            return None
        rows = attempt.candidates()
        rows = rows.subset(np.flatnonzero(rows.numbers == row))
        return rows if attempt.fits(rows).any() else None

    def _choose(
        self,
        attempt: Attempt,
        profile: Profile,
        feasible: Rows,
        questions: NodeQuestions | None,
        watch: Stopwatch | None,
    ) -> Decision:
        decision = Decision(feasible)
        if feasible.size > 1:
            decision.scores = score_nodes(attempt.pod, profile.scores, feasible, self.result_cache, watch)
            if questions is not None and (extra := questions.scores(feasible)) is not None:
                decision.scores.append(extra)
            totals = decision.ranking = ranking(decision.scores, feasible.size)
            best = (totals == totals[totals.argmax()]).nonzero()[0]
            if not len(best):
                culprit = next(s.plugin for s in decision.scores if not np.isfinite(s.scores).all())
                raise PluginError("Score", culprit, "a score is not a number")
            # At random, or another scheduler with the same view would pick the same node.
            decision.position = int(best[int(self.random.random() * len(best))])
            decision.tied = len(best)
        decision.node = feasible.node_at(decision.position).name
        return decision

    def _require_headroom(
        self, decision: Decision, attempt: Attempt, profile: Profile, questions: NodeQuestions | None
    ) -> Decision:
        """If the winner lacks headroom, choose again among the nodes that have it."""
        assert decision.node is not None
        if self.headroom.has_headroom(attempt.pod, self._cluster.row_of(decision.node)):
            return decision
        rows, has_headroom = self.headroom.narrow_rows(attempt.pod, decision.feasible)
        decision = self._choose(attempt, profile, rows, questions, None)
        if not has_headroom:
            row = int(rows.numbers[decision.position])
            decision.deferred_for = self.headroom.get_schedulers(attempt.pod, row)
        return decision

    def _post_filter(
        self,
        attempt: Attempt,
        profile: Profile,
        diagnosis: Diagnosis,
        rule: VictimRule,
        failure: SchedulingFailure,
        watch: Stopwatch | None,
    ) -> Decision:
        """Ask the plugins in turn, until one has victims."""
        notes: list[NoRemedy] = []
        wakes_on, preemption = failure.wakes_on, None
        for plugin in profile.post_filters:
            try:
                remedy = plugin.post_filter(attempt, diagnosis, rule)
            except Exception as error:
                raise PluginError("PostFilter", plugin.name, error) from error
            if watch:
                watch.lap("PostFilter", plugin.name)
            if isinstance(remedy, Preemption):
                preemption, notes = remedy, []
                wakes_on |= Change.POD_DELETE
                break
            notes.append(remedy)
            wakes_on |= remedy.wakes_on
        keep = notes[-1].keep_nomination if notes else True
        unfinished = failure.unfinished or any(note.unfinished for note in notes)
        failure = dataclasses.replace(
            failure, notes=tuple(notes), wakes_on=wakes_on, keep_nomination=keep, unfinished=unfinished
        )
        return Decision(
            self._create_empty_rows(), failure=failure, preemption=preemption, post_filtered=profile.preempts
        )

    def _offer_victims(self, subject: Subject, rule: VictimRule, decision: Decision) -> Steps[None]:
        """Let the extenders with a preempt verb choose among the candidates."""
        extenders = tuple(e for e in subject.profile.extenders_for(subject.pod) if e.preempt_verb)
        proposed = decision.preemption
        if not extenders or proposed is None or proposed.candidates is None:
            return
        answer = yield from ask_about_victims(subject.pod, extenders, proposed)
        attempt = subject.profile.attempt(subject.pod, self._cluster, self.random)
        rule = dataclasses.replace(rule)
        decision.preemption = chosen_victims(attempt, rule, answer, by_eviction=proposed.by_eviction)
        if decision.preemption is None:
            assert decision.failure is not None
            decision.failure = dataclasses.replace(
                decision.failure, notes=(_NO_CANDIDATE,), wakes_on=ANY_CHANGE, keep_nomination=False
            )

    def _refused(self, failure: SchedulingFailure) -> Decision:
        return Decision(self._create_empty_rows(), failure=failure)

    def _create_empty_rows(self) -> Rows:
        return Rows(self._cluster, np.empty(0, np.intp))


def _has_rules(pod: PodInfo) -> bool:
    rules = pod.terms or pod.spread or pod.volumes or pod.devices or pod.node_preferences
    return bool(rules) or pod.node_rule is not ANY_NODE


def _build_node_questions(subject: Subject, rule: VictimRule | None) -> NodeQuestions | None:
    extenders = subject.profile.extenders_for(subject.pod)
    if not any(extender.filter_verb or extender.prioritize_verb for extender in extenders):
        return None
    return NodeQuestions(extenders, {victim.node_name for victim in rule.chosen or ()} if rule else set())
