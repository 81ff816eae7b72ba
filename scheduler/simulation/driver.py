"""Drives the engine without a cluster, and applies each effect at once as a healthy cluster would."""

from collections.abc import Callable, Container, Iterable, Sequence
from itertools import count

from msgspec.structs import replace

from scheduler.engine.effects import (
    BindPod,
    EvictVictims,
    FinishEviction,
    ReportFailure,
    ReportPluginError,
    SendWrites,
)
from scheduler.engine.queue.states import State
from scheduler.framework.failure import SchedulingFailure
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import Profiles
from scheduler.model.async_writes import ConditionalWrite, Notice
from scheduler.model.pod import PodInfo
from scheduler.plugins.storage.progress import WAITING_FOR_VOLUME
from scheduler.simulation.controllers import devices, storage
from scheduler.simulation.outcome import Outcome, Usage
from scheduler.simulation.queries.quotas import get_quotas
from scheduler.simulation.simulated_cluster import SimulatedCluster

# A pod that waits at Permit is polled after 1, 2, 4 ... seconds, for about 36 hours.
_MAX_WAITS = 17
# When a pod that is placed here starts, so that it adds to its node's measured load.
_AFTER_ALL_READINGS = 2.0**60
_WAITS_INDEFINITELY = SchedulingFailure("a Permit or PreBind plugin holds the pod without end")
# A search for devices that reaches its bound goes on at the next attempt.
_MAX_UNFINISHED_ROUNDS = 50
# A preemptor that never uses the freed capacity would otherwise evict the same pods indefinitely.
_MAX_EVICTIONS = 10


class Simulation(SimulatedCluster):
    """A simulated cluster in which pods can be scheduled."""

    def __init__(self, snapshot: ClusterSnapshot, profiles: Profiles, seed: int = 0) -> None:
        super().__init__(snapshot, profiles, seed)
        self._versions = (f"simulated-{number}" for number in count())

    def dry_run_pods(self, pods: Sequence[PodInfo]) -> Outcome:
        with self.dry_run():
            return self.schedule_pods(pods)

    def dry_run_without_preemption(self, pods: Iterable[PodInfo]) -> Outcome:
        return self.dry_run_pods([replace(pod, may_preempt=False) for pod in pods])

    def schedule_pods(
        self,
        pods: Sequence[PodInfo],
        progress: Callable[[str], None] | None = None,
        *,
        measure: bool = False,
        until: Container[str] = (),
    ) -> Outcome:
        """Enqueue `pods`, and run until no further progress is possible. The queue is left empty.

        Stops early when a pod whose UID is in `until` is about to take a node, a claim or a victim.
        """
        outcome, engine = Outcome(pods), self.engine
        # The engine remembers a large gang's verdict for some seconds.
        self._now += 60
        self.engine.tick(self._now)
        for pod in pods:
            self.get_profile(pod)
            self.remove(pod)
            self.put(pod)
        usage_at_failure: dict[str, dict[str, Usage]] | None = {} if measure else None
        for rounds in count():
            before = len(outcome.nodes), len(outcome.evicted)
            if not self._run_until_idle(outcome, progress, usage_at_failure, until):
                break
            should_continue = rounds < _MAX_UNFINISHED_ROUNDS and any(
                r.unfinished for r in outcome.refusals.values()
            )
            if (
                before == (len(outcome.nodes), len(outcome.evicted)) and not should_continue
            ) or not outcome.pending:
                break
            # One more try for all, so that each message describes the cluster as it ends up.
            for pod, _ in list(engine.pending()):
                engine.retry(pod.uid, self._now, "Simulation")
        self._drain_queue(outcome)
        outcome.usage_at_first_refusal = next(
            (usage for uid, usage in (usage_at_failure or {}).items() if uid not in outcome.nodes), None
        )
        return outcome

    def _drain_queue(self, outcome: Outcome) -> None:
        for pod, state in list(self.engine.pending()):
            if state is State.GATED and (gate := self.find_gate(pod)):
                outcome.refusals[pod.uid] = SchedulingFailure(gate.message)
            elif state is State.WAITING and pod.uid not in outcome.failed_after_wait:
                outcome.refusals[pod.uid] = _WAITS_INDEFINITELY
            self.remove(pod)
        self._fail_effects(self.engine.take_effects())

    def _fail_effects(self, effects: Sequence[object]) -> None:
        """Report `effects` as failed, so that the engine does not wait for them in later runs."""
        while effects:
            for effect in effects:
                self._note_plugin_error(effect)
                if isinstance(effect, EvictVictims | FinishEviction):
                    self.engine.eviction_failed(effect.pod.uid, effect.victims, "", self._now)
                elif isinstance(effect, ConditionalWrite):
                    self.engine.write_refused(effect, "the simulation stopped")
            effects = self.engine.take_effects()

    def _is_commit_effect(self, effect: object, pods: Container[str]) -> bool:
        if isinstance(effect, ConditionalWrite):
            # If the pod is not assumed, the write frees devices and takes none.
            return effect.pod.uid in pods and effect.pod.uid in self.cluster.assumed
        return isinstance(effect, BindPod | SendWrites | EvictVictims) and effect.pod.uid in pods

    def _note_plugin_error(self, effect: object) -> None:
        if isinstance(effect, ReportPluginError) and effect.message not in self.profiles.notes:
            self.profiles.notes.append(effect.message)

    def _run_until_idle(
        self,
        outcome: Outcome,
        progress: Callable[[str], None] | None,
        usage_at_failure: dict[str, dict[str, Usage]] | None,
        until: Container[str],
    ) -> bool:
        """Return False if the run stopped early because of `until`."""
        engine, waits, cycles = self.engine, 0, 0
        waited: set[str] = set()
        chosen_before = set(self.cluster.evicting)
        while True:
            busy = engine.schedule_one(self._now)
            while effects := engine.take_effects():
                busy = True
                if until and any(self._is_commit_effect(effect, until) for effect in effects):
                    self._fail_effects(effects)
                    return False
                for effect in effects:
                    self._apply_effect(effect, outcome, waited)
                    # A pod that failed may be placed later, so record the usage for each of the first 200.
                    if not isinstance(effect, ReportFailure) or effect.failure.over_quota:
                        continue
                    if usage_at_failure is not None and len(usage_at_failure) < 200:
                        usage_at_failure[effect.pod.uid] = (
                            usage_at_failure.get(effect.pod.uid) or self.get_usage()
                        )
                if self.cluster.teams is not None and (
                    leaving := self._find_awaited_pods(effects) - chosen_before
                ):
                    self._delete_awaited_pods(leaving, effects, outcome)
                if any(isinstance(effect, ConditionalWrite | Notice) for effect in effects):
                    engine.tick(self._now)
            cycles += 1
            if progress and not cycles % 256:
                placed, refused = len(outcome.nodes), len(outcome.refusals)
                progress(f"{placed:,} placed and {refused:,} refused, of {len(outcome.pods):,} pods")
            if not busy:
                if not engine.waiting or waits == _MAX_WAITS:
                    return True
                waited = set(self.cluster.assumed)
                self._now += 2**waits
                waits += 1
                engine.tick(self._now)

    def _apply_effect(self, effect: object, outcome: Outcome, waited: set[str]) -> None:
        if isinstance(effect, BindPod):
            # In a dry run the pod stays assumed, so that plugins get Unreserve and not PostBind.
            if self._transaction is None:
                running = replace(effect.pod, phase="Running", start_time=_AFTER_ALL_READINGS)
                bound = replace(running, node_name=effect.node, nominated_node="")
                self.put(devices.make_bound_pod(bound, self.cluster))
            if effect.pod.devices is not None:
                outcome.devices[effect.pod.uid] = devices.list_allocated_devices(effect.pod, self.cluster)
            outcome.nodes[effect.pod.uid] = effect.node
            outcome.refusals.pop(effect.pod.uid, None)
        elif isinstance(effect, ReportPluginError):
            self._note_plugin_error(effect)
        elif isinstance(effect, ReportFailure):
            uid = effect.pod.uid
            if uid not in outcome.nodes and (uid in waited or uid not in outcome.failed_after_wait):
                outcome.refusals[uid] = effect.failure
            if uid in waited:
                waited.remove(uid)
                outcome.failed_after_wait.add(uid)
        elif isinstance(effect, FinishEviction):
            # This gang's eviction began before the simulation, so leave the gang as the input has it.
            self.engine.eviction_failed(effect.pod.uid, effect.victims, "", self._now)
        elif isinstance(effect, EvictVictims):
            outcome.evicted_gangs |= effect.whole
            outcome.reclaimed.update(v.uid for v in effect.victims if v.namespace in effect.reclaimed)
            for victim in effect.victims:
                self._evict_victim(victim, effect.pod, outcome)
            self.engine.retry(effect.pod.uid, self._now, "Simulation")
        elif isinstance(effect, SendWrites):
            for write in effect.writes:
                for obj in (
                    *storage.apply_write(write, self.cluster),
                    *devices.apply_pod_write(write, effect.pod),
                ):
                    self.put(obj)
            self.engine.tick(self._now)
        elif isinstance(effect, ConditionalWrite) and not effect.is_moot:
            self.put(devices.apply_claim_write(effect, self.cluster, next(self._versions)))
            self.engine.retry(effect.pod.uid, self._now, "Simulation")
        elif isinstance(effect, Notice) and effect.reason == WAITING_FOR_VOLUME:
            for obj in storage.finish_provisioning(effect.pod, self.cluster):
                self.put(obj)
        elif isinstance(effect, Notice) and effect.reason == "BindingConditionsPending":
            self.put(devices.satisfy_binding_conditions(effect, self.cluster))
            self._snapshot.add_note_once(devices.BINDING_CONDITIONS)

    def _find_awaited_pods(self, effects: Sequence[object]) -> set[str]:
        """Return the UIDs of the terminating pods that pods with a quota wait for."""
        uids = set(self.cluster.evicting)
        # A reclaim in progress in the cluster completes too, except in a dry run, where `explain` shows it.
        if self._transaction is None and (quotas := get_quotas(self.cluster)) is not None:
            for each in effects:
                if (
                    isinstance(each, ReportFailure)
                    and each.nominated_node
                    and each.pod.namespace in quotas.book.teams
                ):
                    uids.update(
                        pod.uid for pod in self.cluster.pods_on(each.nominated_node) if pod.terminating
                    )
        return uids

    def _delete_awaited_pods(self, uids: set[str], effects: Sequence[object], outcome: Outcome) -> None:
        """Delete the terminating pods in `uids`, which no eviction effect names."""
        for pod in sorted(filter(None, map(self.cluster.pods.get, uids)), key=lambda pod: pod.key):
            outcome.awaited.append(pod)
            self.delete_pod(pod)
        for effect in effects:
            if isinstance(effect, ReportFailure) and effect.nominated_node:
                self.engine.retry(effect.pod.uid, self._now, "Simulation")

    def _evict_victim(self, victim: PodInfo, preemptor: PodInfo, outcome: Outcome) -> None:
        for budget in self.cluster.objects.budgets_of(victim):
            self.put(replace(budget, disruptions_allowed=max(budget.disruptions_allowed - 1, 0)))
        self.delete_pod(victim)
        outcome.devices.pop(victim.uid, None)
        if outcome.nodes.pop(victim.uid, None) is None:
            outcome.evicted.append((victim, preemptor))
            return
        outcome.eviction_counts[victim.uid] += 1
        if outcome.eviction_counts[victim.uid] >= _MAX_EVICTIONS:
            outcome.refusals[victim.uid] = SchedulingFailure(
                f"preempted again and again, last by {preemptor.key}"
            )
        elif victim.devices is None:
            self.put(replace(victim, node_name=""))
        else:
            # Queue the original: the bound copy lacks the extended resources that its devices supplied.
            self.put(next(pod for pod in outcome.pods if pod.uid == victim.uid))
