"""Verifies moves by simulating the manual procedure: cordon, evict the pods one by one, and uncordon."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress

import numpy as np
from msgspec.structs import replace

from scheduler.config.load import DEFAULT_NAME
from scheduler.explain.suggestions.moves import Move, MoveCandidate, MovePlan, MoveSearch
from scheduler.framework.interface import PluginError
from scheduler.framework.profile import Profile
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.model.kinds import POD
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.model.taints import CORDON
from scheduler.simulation.driver import Simulation

# Limits on the tie-breaks that are simulated, and on the members placed over all of them.
_MAX_TIE_BREAKS = 16
_MAX_PLACEMENTS = 256
_MAX_COMPETING_PODS = 32


def find_moves(
    snapshot: ClusterSnapshot, simulation: Simulation, pods: Sequence[PodInfo], needed: int
) -> MovePlan | None:
    """Return a verified plan, or None. `simulation` is left unchanged."""
    environment = _SimulatedEnvironment(snapshot, simulation)
    # A plugin that fails on another pod says nothing about this one.
    with suppress(PluginError):
        return MoveSearch(environment, pods, needed).find_plan(
            _MoveVerifier(environment, pods, needed).verify_candidate
        )
    return None


class _SimulatedEnvironment:
    def __init__(self, snapshot: ClusterSnapshot, simulation: Simulation) -> None:
        self.snapshot = snapshot
        self.simulation = simulation
        self.cluster = simulation.cluster
        self._is_served: dict[str, bool] = {}

    def dry_run(self) -> AbstractContextManager[None]:
        return self.simulation.dry_run()

    def get_profile(self, pod: PodInfo) -> Profile:
        return self.simulation.get_profile(pod)

    def is_served_by_berth(self, name: str) -> bool:
        if name not in self._is_served:
            profiles = self.simulation.profiles
            is_known = profiles.is_known(name)
            # Loading its profile would enable quota accounting, and change another scheduler's result.
            adds_teams = is_known and self.cluster.teams is None and profiles.find_quota_profile() is not None
            self._is_served[name] = (is_known or name == DEFAULT_NAME) and not adds_teams
        return self._is_served[name]

    def can_reschedule(self, pod: PodInfo) -> bool:
        # A bound pod lacks the extended resources that its devices supply. Its manifest has them.
        if pod.devices and pod.devices.extended_claim and pod.key not in self.snapshot.manifests[POD]:
            return False
        return self.is_served_by_berth(pod.scheduler_name)

    def evict_pod(self, pod: PodInfo) -> PodInfo:
        self.simulation.delete_pod(pod)
        return self.snapshot.make_replacement(pod)

    def find_best_nodes(self, pod: PodInfo) -> list[str]:
        self.get_profile(pod)
        decision = self.simulation.engine.decide(pod, preempt=False)
        if decision.node is None or decision.ranking is None:
            return [decision.node] if decision.node else []
        best = np.flatnonzero(decision.ranking == decision.ranking.max())
        return sorted(node.name for node in decision.feasible.subset(best).nodes())

    def assume_pod(self, pod: PodInfo, node: str) -> None:
        self.simulation.assume_pod(pod, node)

    def cordon_nodes(self, nodes: Sequence[str]) -> None:
        for node in filter(None, map(self.cluster.node, dict.fromkeys(nodes))):
            self.simulation.put(replace(node, unschedulable=True, taints=(*node.taints, CORDON)))


class _MoveVerifier:
    def __init__(self, environment: _SimulatedEnvironment, pods: Sequence[PodInfo], needed: int) -> None:
        self._environment = environment
        self._simulation = environment.simulation
        self._pods = [replace(pod, may_preempt=False) for pod in pods]
        self._needed = needed

    def verify_candidate(self, candidate: MoveCandidate) -> MovePlan | None:
        """If a replacement could take the unit's capacity on other nodes, those are cordoned too."""
        sources = {pod.node_name for pod in candidate.leaving}
        tie_breaks = min(max(_MAX_PLACEMENTS // len(self._pods), 1), _MAX_TIE_BREAKS)
        for names in dict.fromkeys(tuple(sorted(each)) for each in (sources, {*sources, *candidate.taken})):
            nodes = [
                node for node in map(self._environment.cluster.node, names) if node and not node.unschedulable
            ]
            with self._environment.dry_run():
                self._environment.cordon_nodes(cordon := tuple(node.name for node in nodes))
                if plan := self._simulate_moves(
                    candidate.leaving, MovePlan(cordon, (), ""), nodes, tie_breaks, is_first=True
                ):
                    return plan
        return None

    def _simulate_moves(
        self,
        leaving: list[PodInfo],
        plan: MovePlan,
        reopened: list[NodeInfo],
        tie_breaks: int,
        *,
        is_first: bool,
    ) -> MovePlan | None:
        """Return the plan for the first tie-break, if every tie-break that is tried succeeds."""
        if not leaving:
            for info in reopened:
                self._simulation.put(info)
            return self._schedule_unit(plan, with_competing_pods=is_first)
        pod, plans = leaving[0], list[MovePlan]()
        new = self._environment.evict_pod(pod)
        best = self._find_target_nodes(pod, new)
        if pod.node_name in best or not set(best).isdisjoint(plan.cordon):
            return None
        # PreEnqueue, Reserve and Permit can reject it too, and only a dry run calls them.
        if is_first and not self._simulation.dry_run_without_preemption([new]).nodes:
            return None
        tried = best[:: -(-len(best) // tie_breaks)] if best else []
        for node in tried:
            with self._environment.dry_run():
                self._environment.assume_pod(new, node)
                longer = MovePlan(plan.cordon, (*plan.moves, Move(pod, node)), "")
                found = self._simulate_moves(
                    leaving[1:], longer, reopened, tie_breaks // len(tried), is_first=is_first and not plans
                )
            if found is None:
                return None
            plans.append(found)
        return plans[0] if plans else None

    def _find_target_nodes(self, old: PodInfo, new: PodInfo) -> list[str]:
        """A ReplicaSet creates `new` while `old` is terminating, so `new` may be placed before or after."""
        afterwards = self._environment.find_best_nodes(new)
        if not afterwards or old.controlled_by[0] == "StatefulSet":
            return afterwards
        with self._environment.dry_run():
            ending = replace(old, uid=f"{old.uid}/ending", terminating=True, devices=None)
            self._simulation.put(ending)
            if meanwhile := self._environment.find_best_nodes(new):
                return list(dict.fromkeys(meanwhile + afterwards))
            preemption = self._simulation.engine.decide(new).preemption
        evicts_others = preemption and any(not victim.terminating for victim in preemption.victims)
        return [] if evicts_others else afterwards

    def _schedule_unit(self, plan: MovePlan, *, with_competing_pods: bool) -> MovePlan | None:
        competing_pods = []
        waiting = self._list_competing_pods() if with_competing_pods else []
        for pod in waiting:
            if node := next(
                (node for node in self._environment.find_best_nodes(pod) if node in plan.cordon), None
            ):
                if pod.priority > self._pods[0].priority and pod.gang is None:
                    self._environment.assume_pod(pod, node)
                else:
                    competing_pods.append(pod.key)
        nodes = list(self._simulation.dry_run_pods(self._pods).nodes.values())
        if len(nodes) < self._needed:
            return None
        return MovePlan(plan.cordon, plan.moves, nodes[-1], tuple(competing_pods))

    def _list_competing_pods(self) -> list[PodInfo]:
        """Return one pod of each workload that could be tried before the unit, highest priority first."""
        own, cluster = self._pods[0], self._environment.cluster
        uids = {pod.uid for pod in self._pods}
        others = {
            pod.gang.key if pod.gang else pod.controller or pod.uid: pod
            for pod in self._environment.snapshot.list_pending_pods()
            if pod.uid not in uids
            and pod.uid not in cluster.pods
            and not (pod.gates or (own.controller and pod.controller == own.controller))
            # A gang's nodes are uncordoned one by one, so any pod may come between.
            and (pod.priority >= own.priority or self._needed > 1 or pod.scheduler_name != own.scheduler_name)
            and (
                pod.scheduler_name == own.scheduler_name
                or self._environment.is_served_by_berth(pod.scheduler_name)
            )
        }
        return sorted(others.values(), key=lambda pod: (-pod.priority, pod.key))[:_MAX_COMPETING_PODS]
