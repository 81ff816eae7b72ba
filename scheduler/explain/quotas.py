"""The quota details of an explanation: the team's usage, the fair-share order, and reclaim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from scheduler.config.errors import first_few
from scheduler.explain.suggestions import quota_steps
from scheduler.explain.suggestions.quota_steps import format_amounts
from scheduler.explain.suggestions.search import Suggestion
from scheduler.framework.quota import QuotaRequest
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.model.pod import PodInfo
from scheduler.model.values import FrozenMap
from scheduler.plugins.quota.tracker import QuotaTracker
from scheduler.simulation.driver import Simulation
from scheduler.simulation.outcome import Outcome
from scheduler.simulation.queries.quotas import (
    PendingTeam,
    QuotaStatus,
    Team,
    find_borrowers,
    get_quota_status,
    get_quotas,
    get_teams,
    get_usage_and_request,
    list_teams_ahead,
    make_quota_request,
)

_NO_RECLAIM = {
    "borrowing": "It cannot reclaim, since it would take its team over its min.",
    "uncounted": "It cannot reclaim, since it asks for nothing that a min guarantees.",
    "incomplete": "It cannot reclaim while its gang lacks members.",
    "noQuota": "It cannot reclaim, since its namespace has no quota.",
}


@dataclass(slots=True)
class QuotaExplanation:
    # None if its namespace has no quota. A waiting unit's own nomination is not in the team's use.
    team: Team | None
    # The remaining fields are set only for a Pending pod.
    status: QuotaStatus | None = None
    # How many pods must start together, and what they add to the team's use.
    pods: int = 1
    asks: dict[str, int] = field(default_factory=dict)
    # The scheduler's message for each max that the unit would pass.
    over_max: list[str] = field(default_factory=list)
    ahead: list[PendingTeam] = field(default_factory=list)
    # By namespace: what each team that it would reclaim from borrows.
    reclaims_from: dict[str, dict[str, int]] = field(default_factory=dict)
    # The keys of the terminating pods whose capacity or quota it would take.
    awaited: list[str] = field(default_factory=list)


def explain_bound_quota(simulation: Simulation, pod: PodInfo) -> QuotaExplanation | None:
    team = get_teams(simulation.cluster).get(pod.namespace)
    return QuotaExplanation(team) if team and simulation.get_profile(pod).sharing else None


def explain_pending_quota(
    snapshot: ClusterSnapshot, simulation: Simulation, members: Sequence[PodInfo]
) -> QuotaExplanation | None:
    """Return None unless `members` are subject to quotas."""
    cluster, profile = simulation.cluster, simulation.get_profile(members[0])
    if profile.sharing is None or (quotas := get_quotas(cluster)) is None:
        return None
    others = list(_generate_other_requests(snapshot, simulation, members))
    request = make_quota_request([pod for pod in members if not pod.gates], profile.grouping, cluster)
    turn = quotas.turn(request)
    standing = QuotaExplanation(None, get_quota_status(quotas, request, turn), request.needed)
    standing.ahead = list_teams_ahead(quotas, turn, others)
    if team := get_teams(cluster).get(members[0].namespace):
        uses = {name: get_usage_and_request(quotas, request, name) for name in team.resources}
        resources = {name: replace(each, used=uses[name][0]) for name, each in team.resources.items()}
        standing.team = replace(team, resources=resources)
        standing.asks = {name: wants for name, (_, wants) in uses.items()}
    if quotas.cap(request) is not None:
        standing.over_max = [each.message for each in quotas.excesses(request)]
    return standing


def _generate_other_requests(
    snapshot: ClusterSnapshot, simulation: Simulation, own: Sequence[PodInfo]
) -> Iterator[QuotaRequest]:
    cluster, uids = simulation.cluster, {pod.uid for pod in own}
    units: dict[str, list[PodInfo]] = {}
    for pod in snapshot.list_pending_pods():
        is_waiting = pod.uid not in uids and pod.uid not in cluster.pods
        if is_waiting and simulation.get_profile(pod).sharing and not simulation.find_gate(pod):
            units.setdefault(pod.gang.key if pod.gang else pod.uid, []).append(pod)
    for members in units.values():
        request = make_quota_request(members, simulation.get_profile(members[0]).grouping, cluster)
        yield from (
            [request] if len(request.pods) == len(members) else (QuotaRequest((pod,)) for pod in members)
        )


def add_victims(standing: QuotaExplanation, quotas: QuotaTracker, outcome: Outcome) -> None:
    """`outcome` is a dry run in which the unit was placed."""
    teams = outcome.reclaimed_from
    borrowed = find_borrowers(quotas, outcome.pods[0].namespace)
    standing.reclaims_from = {name: amounts for name, amounts in borrowed.items() if name in teams}
    standing.awaited = [pod.key for pod in outcome.awaited]


def suggest_higher_min(
    simulation: Simulation, quotas: QuotaTracker, request: QuotaRequest
) -> list[Suggestion]:
    """Return the smallest quota increase with which the unit would reclaim capacity, if there is one."""
    if (team := quotas.book.teams.get(request.pods[0].namespace)) is None:
        return []
    if (raised := quota_steps.raise_min(quotas, request)) == team.quota:
        return []
    with simulation.dry_run():
        simulation.put(raised)
        book = quotas.book
        exceeds_cluster = any(
            least > team.min[name] and sum(each.min[name] for each in book.teams.values()) > book.totals[name]
            for name, least in book.teams[raised.namespace].min.items()
        )
        outcome = simulation.schedule_pods(request.pods)
    teams = sorted(outcome.reclaimed_from)
    if len(outcome.nodes) < request.needed or not teams:
        return []
    effect = f"it would then reclaim from {', '.join(teams[:5])}" + " and others" * (len(teams) > 5)
    if exceeds_cluster:
        effect += ", but the minimums would add up to more than the cluster has"
    return [
        Suggestion(
            (quota_steps.make_raise_quota_step(team.quota, raised),), list(outcome.nodes.values())[-1], effect
        )
    ]


def list_awaited_pods(simulation: Simulation, quotas: QuotaTracker, request: QuotaRequest) -> list[str]:
    """Return the keys of the terminating pods on the unit's nominated nodes, or that keep it over its max."""
    nodes = {simulation.cluster.nominated_node(pod.uid) for pod in request.pods}
    team = request.pods[0].namespace if (cap := quotas.cap(request)) and cap.is_passing else None
    leaving = quotas.usage.leaving().values()
    return sorted(pod.key for pod in leaving if pod.node_name in nodes or pod.namespace == team)


def describe_no_victims(
    simulation: Simulation,
    quotas: QuotaTracker,
    request: QuotaRequest,
    standing: QuotaExplanation | None,
    details: str,
) -> str:
    """For a unit that may preempt and is not system-critical. `details` is the node count by reason."""
    pod = request.pods[0]
    if pod.namespace in quotas.book.teams:
        whose, has_lower = "of its own team", quotas.usage.has_priority_below(pod.namespace, pod.priority)
    else:
        outside = (
            each for each in simulation.cluster.pods.values() if each.namespace not in quotas.book.teams
        )
        whose, has_lower = "outside the teams", any(each.priority < pod.priority for each in outside)
    by_priority = f"No pod {whose} has a priority below this one's {pod.priority}."
    if has_lower:
        by_priority = f"Evicting pods {whose} that have a lower priority would not do."
    if standing is None:
        reclaim = "It cannot reclaim, since its profile does not heed quotas."
    elif standing.over_max:
        reclaim, details = "Evicting other teams' pods would not bring it within its max.", ""
    elif standing.status != "entitled":
        reclaim = _NO_RECLAIM[str(standing.status)]
    else:
        reclaim, is_informative = _describe_no_reclaim(simulation, quotas, request)
        has_lower |= is_informative
    return f"{reclaim} {by_priority}" + (f" By node{details}." if details and has_lower else "")


def _describe_no_reclaim(
    simulation: Simulation, quotas: QuotaTracker, request: QuotaRequest
) -> tuple[str, bool]:
    """For an entitled unit. The flag is True if the reasons by node add information."""
    if not (borrowed := find_borrowers(quotas, request.pods[0].namespace)):
        return "No other team is over its min, so there is nothing to reclaim.", False
    borrowed_text = first_few(
        [f"{name} borrows {format_amounts(amounts)}" for name, amounts in borrowed.items()]
    )
    borrower_quotas = [quotas.book.teams[name].quota for name in borrowed]
    with simulation.dry_run():
        for quota in borrower_quotas:
            simulation.put(replace(quota, min=FrozenMap(dict.fromkeys(quota.min, 0))))
        if len(simulation.schedule_pods(request.pods).nodes) >= request.needed:
            return f"Making room would take more than is borrowed: {borrowed_text}.", False
    return f"Reclaiming would not make room for it, although {borrowed_text}.", True
