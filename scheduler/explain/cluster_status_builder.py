"""Builds the ClusterStatus, for `berth status` and the web page."""

from collections import Counter

from scheduler.config.errors import ConfigError
from scheduler.explain.causes.classifier import PendingClassifier
from scheduler.explain.causes.codes import CauseCode
from scheduler.explain.cluster_status import ClusterStatus, ReservedCapacity
from scheduler.explain.explanation import Explanation
from scheduler.explain.pending_workloads import PendingWorkload, list_pending_workloads
from scheduler.explain.pod import explain_existing_pod
from scheduler.explain.pool_warnings import generate_pool_warnings
from scheduler.explain.render.suggestions import format_suggestion, list_nearest_nodes
from scheduler.explain.render.text import format_count
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import Profiles
from scheduler.manifests.quota_notes import note_quota_gaps
from scheduler.manifests.schedulers import list_schedulers
from scheduler.model.pod import PodInfo
from scheduler.simulation.driver import Simulation
from scheduler.simulation.queries import pools
from scheduler.simulation.queries.gangs import GangState, get_gang_state, parse_reported_reservations
from scheduler.simulation.queries.quotas import get_teams

# A remedy search evaluates every node, so on a large cluster only the first workloads get one.
_REMEDY_NODE_BUDGET = 40_000
_REMEDY_COUNT_RANGE = 8, 100
_MAX_RESERVED_NODES = 20


class ClusterStatusBuilder:
    """The status of one snapshot. Pods that are only in files are scheduled first, as in `simulate`."""

    def __init__(
        self, snapshot: ClusterSnapshot, profiles: Profiles, warnings: list[str], seed: int, now: float
    ) -> None:
        """`now` is used only if the snapshot has no read time."""
        self.snapshot = snapshot
        self.simulation = simulation = Simulation(snapshot, profiles, seed)
        self._classifier = PendingClassifier(snapshot, simulation)
        simulation.enable_quotas()
        # Before any pod is placed here, which writes the pool into it.
        unwritten = list(generate_pool_warnings(snapshot, profiles))
        self._place_new_pods()
        cluster, unplaced = simulation.cluster, snapshot.list_pending_pods()
        # Both are by row. An explanation can change the rows' order, so the nodes are kept beside them.
        self.nodes = list(cluster.nodes.infos)
        self.pool_names = [pools.get_pool_name(node, profiles.node_pools) for node in self.nodes]
        self.capacities = {
            name: pools.ResourceCapacity(*(each.copy() for each in capacity))
            for name, capacity in pools.get_capacities(cluster).items()
        }
        supplies = pools.list_pools(cluster, self.pool_names, self.capacities)
        waiting = list_pending_workloads(self._classifier, snapshot.read_at or now)
        # A pod that no scheduler serves was not tried under any profile.
        note_quota_gaps(
            snapshot, profiles, list({pod.scheduler_name for pod in unplaced} & profiles.used.keys())
        )
        self.status = ClusterStatus(
            nodes=len(cluster),
            pods=len(cluster.pods),
            waiting_pods=len(unplaced),
            schedulers=list_schedulers(snapshot, profiles),
            waiting=waiting,
            partial_gangs=self._list_partial_gangs(),
            holds=self._list_reservations(unplaced),
            teams=list(get_teams(cluster).values()),
            waiting_by_namespace=dict(Counter(pod.namespace for pod in unplaced)),
            pools=supplies,
            warnings=[*warnings, *unwritten],
            notes=[*profiles.notes, *snapshot.notes],
        )

    def explain_pod(self, pod: PodInfo) -> Explanation:
        return explain_existing_pod(self._classifier, pod)

    def list_workloads_needing_remedy(self) -> list[PendingWorkload]:
        least, most = _REMEDY_COUNT_RANGE
        limit = min(max(_REMEDY_NODE_BUDGET // max(len(self.nodes), 1), least), most)
        return [each for each in self.status.waiting if each.remedy is None][:limit]

    def find_remedy(self, workload: PendingWorkload) -> None:
        try:
            result = self.explain_pod(self.snapshot.pods[f"{workload.namespace}/{workload.pod_names[0]}"])
        except ConfigError as error:
            workload.remedy = ""
            self.status.notes.append(f"No remedy was looked for: {error}")
            return
        workload.remedy = format_suggestion(result, result.suggestions[0]) if result.suggestions else ""
        if result.suggestions and result.suggestions[0].plan:
            workload.remedy += ", in the steps that explain gives"
        if (
            workload.cause is not CauseCode.OVER_QUOTA
            and not result.pod_rejections
            and (misses := list_nearest_nodes(result))
        ):
            # Skip unavailable nodes, whose reason would hide why the other nodes reject the pod.
            node = next(
                (each for each in misses if not pools.is_unavailable(self.snapshot.nodes[each])), misses[0]
            )
            workload.nearest = f"{node}: {'; '.join(map(str, result.node_rejections[node]))}"

    def _place_new_pods(self) -> None:
        if not (new := self.snapshot.list_new_pods()):
            return
        outcome, placed = self.simulation.schedule_pods(new), self.simulation.cluster.pods
        for uid in outcome.nodes:
            self.snapshot.put(placed[uid])
        for victim, _ in outcome.evicted:
            del self.snapshot.pods[victim.key]
        evicted = f", and evicted {format_count(len(outcome.evicted), 'pod')}" if outcome.evicted else ""
        if outcome.nodes:
            self.snapshot.notes.append(
                f"Of the pods that only the files hold, {len(outcome.nodes):,} were placed here{evicted}."
            )

    def _list_partial_gangs(self) -> list[GangState]:
        cluster = self.simulation.cluster
        running = {pod.gang.key: pod for pod in cluster.pods.values() if pod.gang and not pod.terminating}
        groupings = ((pod, self.simulation.get_profile(pod).grouping) for pod in running.values())
        short = ((pod, each) for pod, each in groupings if each and each.is_partial(pod, cluster))
        states = filter(None, (get_gang_state(pod, grouping, cluster) for pod, grouping in short))
        return sorted(states, key=lambda state: state.title)

    def _list_reservations(self, unplaced: list[PodInfo]) -> list[ReservedCapacity]:
        nominated: dict[str, set[str]] = {}
        for pod in unplaced:
            if self.simulation.cluster.node(pod.nominated_node):
                title = pod.gang.title if pod.gang else f"Pod {pod.key}"
                nominated.setdefault(f"nominated for {title}", set()).add(pod.nominated_node)
        holds = [
            ReservedCapacity(reason, sorted(nodes)[:_MAX_RESERVED_NODES])
            for reason, nodes in sorted(nominated.items())
        ]
        fenced: dict[str, list[str]] = {}
        for node in self.nodes:
            if node.fence_owner:
                fenced.setdefault(f"fenced off from other schedulers by {node.fence_owner}", []).append(
                    node.name
                )
        holds += (
            ReservedCapacity(reason, sorted(nodes)[:_MAX_RESERVED_NODES])
            for reason, nodes in sorted(fenced.items())
        )
        return [
            *(
                ReservedCapacity(reason, [])
                for reason in parse_reported_reservations(unplaced, self.snapshot.pods.values())
            ),
            *holds,
        ]
