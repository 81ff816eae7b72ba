"""The result of explaining one pod, which the renderers and the web page display."""

from dataclasses import dataclass, field

import msgspec
import numpy as np

from scheduler.engine.binding.decision_record import RUNNERS_UP
from scheduler.engine.cycle.scheduling_cycle import Decision
from scheduler.explain import quotas as teams
from scheduler.explain.causes.codes import PendingCause
from scheduler.explain.suggestions.search import Suggestion
from scheduler.manifests.profiles import ProfileReference
from scheduler.model.pod import PodInfo
from scheduler.simulation.controllers.devices import AllocatedDevice
from scheduler.simulation.gang_placement import Topology
from scheduler.simulation.queries.gangs import GangState
from scheduler.simulation.queries.rejections import RejectionReason


class NodeScores(msgspec.Struct):
    node: str
    # Weighted, by plugin.
    scores: dict[str, int]


class Ranking(msgspec.Struct):
    nodes: int
    feasible: int
    # How many nodes have the best total.
    tied: int
    # The best first. Empty if there was no choice to make.
    standings: list[NodeScores]


class Eviction(msgspec.Struct):
    node: str
    victims: list[PodInfo]


@dataclass(slots=True)
class Explanation:
    pod: PodInfo
    nodes: int
    # For a pod with no node: where it would go now, or else the scheduler's message.
    fits_on: str = ""
    message: str = ""
    # From PendingClassifier, in order of precedence. Each is determined as if the earlier ones were resolved.
    external_cause: PendingCause | None = None
    gate: PendingCause | None = None
    attempt_cause: PendingCause | None = None
    # For a misspelt schedulerName: the intended name, under whose profile the pod is evaluated.
    intended_scheduler: str = ""
    intended_profile: ProfileReference | None = None
    # Those that it has on its node, or would get on `fits_on`.
    devices: list[AllocatedDevice] = field(default_factory=list)
    # A plugin raised, so not all rules were checked.
    failed: bool = False
    # "PodGroup default/train: 4 of 6 fit", and the member that the obstacles are about.
    gang: str = ""
    member: str = ""
    gang_state: GangState | None = None
    topology: Topology | None = None
    # The titles of the older gangs that are tried before its own.
    gangs_ahead: list[str] = field(default_factory=list)
    # From the pod's own message, such as "saved for Job default/train". `fits_on` takes no account of them.
    reservations: list[str] = field(default_factory=list)
    # The nominated pods, or their gangs, without which it would fit.
    nominees: list[str] = field(default_factory=list)
    pod_rejections: list[RejectionReason] = field(default_factory=list)
    node_rejections: dict[str, tuple[RejectionReason, ...]] = field(default_factory=dict)
    node_groups: list[list[str]] = field(default_factory=list)
    # The nodes of another pool or hardware type, each with a description.
    ineligible: dict[str, str] = field(default_factory=dict)
    suggestions: list[Suggestion] = field(default_factory=list)
    evictions: list[Eviction] = field(default_factory=list)
    # The title and size of each gang that would be evicted whole, and by UID each such victim's title.
    whole_gangs: list[tuple[str, int]] = field(default_factory=list)
    gang_by_victim: dict[str, str | None] = field(default_factory=dict)
    # Where the pod's gang would be after the evictions.
    topology_after: Topology | None = None
    no_preemption_reason: str = ""
    # None unless the pod is subject to quotas.
    quota: teams.QuotaExplanation | None = None
    # The UIDs of the victims that would go because their teams borrow.
    reclaimed: set[str] = field(default_factory=set)
    recorded: Ranking | None = None
    recomputed: Ranking | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def cause(self) -> PendingCause | None:
        """None for a bound pod."""
        return self.external_cause or self.gate or self.attempt_cause

    @property
    def over_max(self) -> list[str]:
        return self.quota.over_max if self.quota else []


def make_ranking(decision: Decision, own: str) -> Ranking:
    """The node `own` is always included, and sorts first among equal scores."""
    names = decision.feasible_nodes()
    ranking = Ranking(len(decision.feasible.cluster), len(names), decision.tied if names else 0, [])
    if decision.ranking is None:
        ranking.standings = [NodeScores(name, {}) for name in names]
        return ranking
    is_own = np.array([name == own for name in names])
    order = np.lexsort((~is_own, -decision.ranking)).tolist()
    shown = order[: RUNNERS_UP + 1]
    if is_own.any() and (position := int(is_own.argmax())) not in shown:
        shown[-1] = position
    varying_scores = [scores for scores in decision.scores if not isinstance(scores.scores, int)]
    ranking.standings = [
        NodeScores(names[p], {s.plugin: s.weighted(p) for s in varying_scores}) for p in shown
    ]
    return ranking
