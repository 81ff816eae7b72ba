"""Explains a Pending pod: each node's rejections, suggested changes, and preemption victims."""

from msgspec.structs import replace

from scheduler.engine.topology.capacity import get_size_sort_key
from scheduler.explain import gangs
from scheduler.explain import quotas as teams
from scheduler.explain.causes.classifier import PendingClassifier
from scheduler.explain.explanation import Eviction, Explanation, make_ranking
from scheduler.explain.move_verification import find_moves
from scheduler.explain.suggestions import quota_steps
from scheduler.explain.suggestions.search import SuggestionSearch, sort_by_impact
from scheduler.framework.failure import SchedulingFailure, listed
from scheduler.framework.interface import Gang
from scheduler.framework.preemption import get_awaited_victims
from scheduler.framework.quota import SYSTEM_CRITICAL, QuotaRequest, get_victim_rule
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.model.pod import PodInfo
from scheduler.model.values import EMPTY
from scheduler.plugins.devices.verdicts import CANNOT_ALLOCATE
from scheduler.plugins.quota.capacity_scheduling import CapacityScheduling
from scheduler.simulation.driver import Simulation
from scheduler.simulation.gang_placement import get_failed_topology, get_placed_topology
from scheduler.simulation.queries.gangs import get_gang_to_place, parse_reported_reservations
from scheduler.simulation.queries.quotas import get_quotas
from scheduler.simulation.queries.rejections import NodeRejections, RejectionReason


def explain_pending(classifier: PendingClassifier, result: Explanation, *, is_new: bool) -> None:
    snapshot, simulation = classifier.snapshot, classifier.simulation
    pod, profile = result.pod, simulation.get_profile(result.pod)
    if pod.finished or pod.terminating:
        result.notes.append(
            f"The pod is {'being deleted' if pod.terminating else pod.phase}, so it is not tried."
        )
    result.gate = classifier.find_gate(pod)
    if pod.not_scheduled and not (result.gate or pod.finished or pod.terminating):
        result.reservations = parse_reported_reservations([pod], snapshot.pods.values())
    # Evaluate the pod without its gates, to report what else would block it.
    pod = replace(pod, gates=(), terminating=False, phase="Pending")
    grouping = profile.grouping
    key = pod.gang.key if grouping and pod.gang else ""
    members = [pod]
    if grouping and key:
        members += [
            p for p in snapshot.list_pending_pods() if p.uid != pod.uid and p.gang and p.gang.key == key
        ]
    older = gangs.list_older_gangs(snapshot, simulation, pod)
    # A cluster's Pending pods were attempted already, so its older gangs get the next free capacity.
    if is_new:
        _schedule_pods_ahead(snapshot, simulation, result, members)
    else:
        result.gangs_ahead, older = [each.title for each in older], []
    result.external_cause = classifier.find_external_cause(result.pod)
    result.gang_state = gangs.get_own_gang(simulation, pod)
    gang = get_gang_to_place(pod, grouping, simulation.cluster) if key else None
    if gang is None:
        members = [pod]
    result.quota = teams.explain_pending_quota(snapshot, simulation, members)

    outcome = simulation.dry_run_without_preemption(members)
    if node := outcome.nodes.get(pod.uid):
        result.fits_on, result.attempt_cause = node, classifier.classify_attempt(members, None)
        result.devices = outcome.devices.get(pod.uid, [])
        result.topology = get_placed_topology(simulation, members, outcome)
        if pod.not_scheduled and not result.gate:
            result.notes.append(f"Its scheduler last said: {pod.not_scheduled.message}")
        elif pod.resource_version and not (result.gate or result.external_cause):
            result.notes.append(f"No scheduler has tried it. Is one named {pod.scheduler_name} running?")
        if gang is None:
            decision = simulation.engine.decide(pod)
            if decision.node is None and result.devices:
                result.notes.append("First Berth would free the devices that its claim holds elsewhere.")
            else:
                result.recomputed = make_ranking(decision, node)
        elif isinstance(gang, Gang):
            result.gang = f"{gang.title}: all {gang.needed} that must be placed together fit"
        return
    needed = gang.needed if isinstance(gang, Gang) else 1
    if len(outcome.nodes) >= needed:
        # The gang can start without this member.
        for member in members:
            if member.uid in outcome.nodes:
                simulation.assume_pod(member, outcome.nodes[member.uid])
        result.notes.append(
            f"Its gang fits without it. It is judged after {len(outcome.nodes)} other members."
        )
        gang, members, needed = None, [pod], 1
        result.quota = teams.explain_pending_quota(snapshot, simulation, members)
    failure = outcome.get_failure(pod)
    if result.quota and not failure.over_quota:
        # It was rejected before the quota check, as for a missing PodGroup.
        result.quota.over_max = []
    if failure.over_quota:
        if isinstance(gang, Gang):
            result.gang = f"{gang.title}: {needed} must be placed together"
    elif gang is None:
        # The dry run disabled preemption. Run a cycle, so that the message follows the pod's policy.
        failure = simulation.engine.decide(pod).failure or failure
    elif failure.nodes is None:
        result.gang = failure.message.rstrip(".")
    else:
        result.gang = failure.gang or listed(failure.reasons)
    result.message, result.attempt_cause = failure.message, classifier.classify_attempt(members, failure)
    confined = members
    # A gang that was rejected before any placement attempt, as for missing members, has no domain.
    if gang is None or failure.members_fit is not None:
        result.topology, confined = get_failed_topology(simulation, members, failure)
    _add_rejections(snapshot, simulation, result, members, needed, confined)
    _add_victims(simulation, result, members, needed, failure)
    _add_quota_suggestions(simulation, result, QuotaRequest(members, needed))
    result.nominees = gangs.find_blocking_nominees(simulation, members, needed)
    result.gangs_ahead += gangs.find_displacing_gangs(simulation, older, members, needed)


def _schedule_pods_ahead(
    snapshot: ClusterSnapshot, simulation: Simulation, result: Explanation, own: list[PodInfo]
) -> None:
    """Schedule the files' other new pods as `simulate` would, until a pod in `own` is next."""
    by_uid = {pod.uid: pod for pod in own}
    pods = [by_uid.get(pod.uid, pod) for pod in snapshot.list_new_pods()]
    if all(pod.uid in by_uid for pod in pods):
        return
    if placed := len(simulation.schedule_pods(pods, until=by_uid).nodes):
        result.notes.append(f"Pods in the files that were placed before it: {placed:,}.")


def _add_rejections(
    snapshot: ClusterSnapshot,
    simulation: Simulation,
    result: Explanation,
    members: list[PodInfo],
    needed: int,
    confined: list[PodInfo],
) -> None:
    """`confined` is `members` restricted to the domain in which the most of them fit."""
    remedies = SuggestionSearch(
        simulation.cluster, lambda pods: simulation.dry_run_pods(pods).nodes, members, needed
    )
    subject = confined[0]
    profile = simulation.get_profile(subject)
    with simulation.dry_run():
        # The other rejections show only with the max removed.
        if result.over_max and (quotas := get_quotas(simulation.cluster)):
            request, quota = QuotaRequest(members, needed), quotas.book.teams[subject.namespace].quota
            lifted = quota_steps.raise_max(quotas, request)
            remedies.propose_for_max(
                quota_steps.make_raise_quota_step(quota, lifted),
                quota_steps.make_lower_request_steps(quotas, request),
            )
            simulation.put(replace(quota, max=EMPTY))
        if len(members) > 1:
            subject = _find_first_unschedulable(simulation, confined)
            result.member = subject.key
        rejections = NodeRejections(subject, profile, simulation.cluster)
        remedies.propose_for_nodes(rejections)
        result.ineligible = rejections.ineligible
        if len(rejections.node_rejections) == result.nodes or rejections.pod_rejections:
            result.pod_rejections, result.node_rejections, result.node_groups = (
                rejections.pod_rejections,
                rejections.node_rejections,
                rejections.group_nodes(),
            )
        elif result.over_max:
            result.member = ""
        elif not result.gang:
            # It passed the filters, so a later extension point such as Reserve or Permit rejected it.
            result.pod_rejections = [RejectionReason("", result.message)]
    result.suggestions = remedies.verify_proposals(lambda: find_moves(snapshot, simulation, members, needed))


def _add_quota_suggestions(simulation: Simulation, result: Explanation, request: QuotaRequest) -> None:
    if result.quota is None or (quotas := get_quotas(simulation.cluster)) is None:
        return
    result.pod_rejections[:0] = [
        RejectionReason(CapacityScheduling.spec.name, message) for message in result.over_max
    ]
    is_max_sufficient = any([step.verb for step in each.steps] == ["raise"] for each in result.suggestions)
    if not (result.evictions or result.quota.awaited or is_max_sufficient):
        result.suggestions = sort_by_impact(
            [*result.suggestions, *teams.suggest_higher_min(simulation, quotas, request)]
        )


def _find_first_unschedulable(simulation: Simulation, members: list[PodInfo]) -> PodInfo:
    """Assume `members` largest first, as a gang attempt does, and return the first that fits no node."""
    for member in sorted(members, key=get_size_sort_key):
        simulation.get_profile(member)
        if (node := simulation.engine.decide(member, preempt=False).node) is None:
            return member
        simulation.assume_pod(member, node)
    for member in members:
        simulation.remove(member)
    return members[0]


def _add_victims(
    simulation: Simulation,
    result: Explanation,
    members: list[PodInfo],
    needed: int,
    failure: SchedulingFailure,
) -> None:
    pod, cluster = members[0], simulation.cluster
    quotas, request = get_quotas(cluster), QuotaRequest(members, needed)
    outcome = simulation.dry_run_pods(members)
    by_node: dict[str, list[PodInfo]] = {}
    if len(outcome.nodes) >= needed:
        for victim, _ in outcome.evicted:
            by_node.setdefault(victim.node_name, []).append(victim)
    result.evictions = [Eviction(node, victims) for node, victims in by_node.items()]
    if quotas and result.quota and len(outcome.nodes) >= needed:
        teams.add_victims(result.quota, quotas, outcome)
        result.reclaimed = outcome.reclaimed
    if result.evictions or (result.quota and result.quota.awaited):
        result.whole_gangs = gangs.list_evicted_gangs(outcome)
        result.gang_by_victim = {
            victim.uid: outcome.get_evicted_gang(victim) for victim, _ in outcome.evicted
        }
        result.topology_after = get_placed_topology(simulation, members, outcome)
        return
    leaving = get_awaited_victims(
        cluster, pod.nominated_node, get_victim_rule(pod, cluster), by_eviction=False
    )
    if quotas and result.quota:
        result.quota.awaited = [other.key for other in leaving] or teams.list_awaited_pods(
            simulation, quotas, request
        )
    by_team = quotas if pod.priority < SYSTEM_CRITICAL else None
    if leaving:
        names = ", ".join(other.key for other in leaving)
        result.no_preemption_reason = (
            f"Under way: the pod holds {pod.nominated_node}, and waits for {names} to end."
        )
    elif result.quota and result.quota.awaited:
        return
    elif not simulation.get_profile(pod).preempts:
        result.no_preemption_reason = "The profile does not preempt."
    elif not pod.may_preempt:
        result.no_preemption_reason = "The pod's preemptionPolicy is Never."
    elif not by_team and not get_victim_rule(pod, cluster).may_find_any(cluster):
        result.no_preemption_reason = f"No pod has a priority below this one's {pod.priority}."
    elif titles := gangs.find_blocking_gangs(simulation, members, needed):
        result.no_preemption_reason = (
            f"A gang that cannot be evicted whole is in the way: {', '.join(titles)}. "
            f"Not all of its members have a priority below this pod's {pod.priority}."
        )
    else:
        tallies = (note.reasons for note in failure.notes if not isinstance(note.reasons, str))
        details = "".join(f": {listed(tally)}" for tally in tallies)
        if by_team:
            result.no_preemption_reason = teams.describe_no_victims(
                simulation, by_team, request, result.quota, details
            )
        else:
            result.no_preemption_reason = f"Evicting pods of lower priority would not do{details}."
        lacks = any(
            rule.message == CANNOT_ALLOCATE for rules in result.node_rejections.values() for rule in rules
        )
        if lacks and not any(each.evicts_for_devices for each in simulation.get_profile(pod).post_filters):
            result.no_preemption_reason += " Without preemptForDevices, no pod is evicted for its devices."
