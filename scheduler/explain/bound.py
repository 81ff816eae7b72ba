"""Explains a bound pod's node: the ranking recorded at bind time, and the current ranking."""

import msgspec

from scheduler.engine.binding.decision_record import ANNOTATION, Record
from scheduler.explain import gangs
from scheduler.explain import quotas as teams
from scheduler.explain.explanation import Explanation, NodeScores, Ranking, make_ranking
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.model.kinds import POD
from scheduler.simulation.controllers.devices import list_allocated_devices
from scheduler.simulation.driver import Simulation
from scheduler.simulation.queries.rejections import NodeRejections


def explain_bound(snapshot: ClusterSnapshot, simulation: Simulation, result: Explanation) -> None:
    pod = result.pod
    manifest = snapshot.manifests[POD].get(pod.key)
    if manifest and (text := manifest.get_field("metadata", "annotations", ANNOTATION)):
        try:
            record = msgspec.json.decode(str(text), type=Record)
            standings = [NodeScores(n, dict(zip(record.plugins, s, strict=True))) for n, s in record.scores]
            result.recorded = Ranking(record.nodes, record.feasible, record.tied, standings)
        except ValueError, RecursionError:
            result.notes.append(f"The pod's {ANNOTATION} annotation cannot be read.")
    result.devices = list_allocated_devices(pod, simulation.cluster)
    result.gang_state = gangs.get_own_gang(simulation, pod)
    result.quota = teams.explain_bound_quota(simulation, pod)
    simulation.delete_pod(pod)
    again = snapshot.make_replacement(pod)
    profile = simulation.get_profile(pod)
    decision = simulation.run_cycle(again)
    result.recomputed = make_ranking(decision, pod.node_name)
    if pod.node_name not in decision.feasible_nodes():
        rejections = NodeRejections(again, profile, simulation.cluster)
        result.pod_rejections = rejections.pod_rejections
        result.node_rejections = {
            name: rules for name, rules in rejections.node_rejections.items() if name == pod.node_name
        }
    if simulation.cluster.node(pod.node_name) is None:
        result.notes.append(f"There is no node {pod.node_name} now.")
