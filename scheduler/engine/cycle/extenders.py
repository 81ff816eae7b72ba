"""What the extenders' answers mean for one pod's cycle. The cluster may change while a call is under way."""

from collections import defaultdict
from collections.abc import Generator

import numpy as np

from scheduler.cache.rows import Rows
from scheduler.engine.effects import AskAboutNodes, AskAboutVictims
from scheduler.framework.extender import (
    Answer,
    Extender,
    ExtenderError,
    Failure,
    NodeVerdicts,
    VictimVerdicts,
)
from scheduler.framework.filtering import Attempt, Diagnosis, Reason
from scheduler.framework.interface import AttemptError
from scheduler.framework.preemption import Preemption
from scheduler.framework.scoring import PluginScores
from scheduler.framework.victim_rule import VictimRule
from scheduler.framework.victims import Victims
from scheduler.model.changes import ANY_CHANGE
from scheduler.model.pod import PodInfo

# Work that stops now and then. It yields None to pause, or a question to be sent the extenders' answer.
type Steps[T] = Generator[AskAboutNodes | AskAboutVictims | None, Answer | None, T]

_PLUGIN = "Extender"
_LEFT_OUT = Failure("node(s) were left out by an extender", resolvable=False)
# A question is put again when the cluster has outrun its answer, but not for ever.
_MAX_QUESTIONS = 4


class NodeQuestions:
    """The filter and prioritize verbs. `with_victims` are the nodes where a gang's attempt has victims."""

    def __init__(self, extenders: tuple[Extender, ...], with_victims: set[str]) -> None:
        self.asked = 0
        self._extenders = extenders
        self._with_victims = with_victims
        self._offered: frozenset[str] = frozenset()
        self._allowed: frozenset[str] = frozenset()
        self._verdicts = NodeVerdicts(frozenset())

    def needed(self, feasible: Rows) -> bool:
        """Whether the answers so far leave it open where the pod goes."""
        names = [node.name for node in feasible.nodes()]
        if not names or not self._allowed.isdisjoint(names) or self.asked == _MAX_QUESTIONS:
            return False
        return bool(self._allowed) or not self._offered.issuperset(names)

    def ask(self, pod: PodInfo, feasible: Rows, *, nominated: bool) -> Steps[None]:
        """After a failure of the nominated node alone, all nodes are offered, as upstream does."""
        names = tuple(node.name for node in feasible.nodes())
        answer = _checked((yield AskAboutNodes(pod, self._extenders, names)))
        assert isinstance(answer, NodeVerdicts)
        self.asked += 1
        self._verdicts = answer
        self._offered = frozenset() if nominated else frozenset(names)
        # An extender still sees the victims, so a failure that evictions can mend does not count there.
        excused = (name for name in self._with_victims if answer.failures.get(name, _LEFT_OUT).resolvable)
        self._allowed = answer.allowed.union(excused)

    def allowed(self, feasible: Rows) -> Rows:
        return feasible.subset(np.flatnonzero([node.name in self._allowed for node in feasible.nodes()]))

    def scores(self, rows: Rows) -> PluginScores | None:
        if not (scores := self._verdicts.scores):
            return None
        return PluginScores(
            _PLUGIN, 1, np.array([scores.get(node.name, 0) for node in rows.nodes()], np.float64)
        )

    def blame(self, rejected: Rows, diagnosis: Diagnosis) -> None:
        by_failure: defaultdict[Failure, list[int]] = defaultdict(list)
        for node, row in zip(rejected.nodes(), rejected.numbers.tolist(), strict=True):
            by_failure[self._verdicts.failures.get(node.name, _LEFT_OUT)].append(row)
        for failure, rows in by_failure.items():
            diagnosis.reasons.append(Reason(_PLUGIN, failure.message, np.array(rows)))
            diagnosis.resolvable[rows] = failure.resolvable
            diagnosis.wakes_on = ANY_CHANGE


def ask_about_victims(
    pod: PodInfo, extenders: tuple[Extender, ...], preemption: Preemption
) -> Steps[VictimVerdicts]:
    assert preemption.candidates is not None
    answer = _checked((yield AskAboutVictims(pod, extenders, preemption.candidates())))
    assert isinstance(answer, VictimVerdicts)
    return answer


def chosen_victims(
    attempt: Attempt, rule: VictimRule, answer: VictimVerdicts, *, by_eviction: bool
) -> Preemption | None:
    """The best of the extenders' candidates that still frees enough and may be evicted."""
    victims = Victims.named(attempt, rule, answer.by_node)
    if by_eviction:
        victims = victims.within_budgets(attempt.cluster, rule)
    return victims.best(attempt, rule, by_eviction=by_eviction) if victims else None


def _checked(answer: Answer | None) -> Answer | None:
    if isinstance(answer, ExtenderError):
        raise AttemptError(answer.message)
    return answer
