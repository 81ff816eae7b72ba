"""An engine loaded with a ClusterSnapshot, with methods to change its objects and roll changes back."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.cache.transaction import Transaction
from scheduler.engine.cycle.scheduling_cycle import Decision
from scheduler.engine.engine import Engine
from scheduler.framework.interface import Reserve
from scheduler.framework.profile import Profile
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import Profiles
from scheduler.model.kind import Object
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices.claims import Claim as ResourceClaim
from scheduler.plugins.families import STORED
from scheduler.plugins.load.providers import load_sources
from scheduler.plugins.storage.objects import Claim, Volume
from scheduler.simulation.controllers import devices, gangs, load, storage
from scheduler.simulation.outcome import Usage
from scheduler.simulation.queries.devices import release_claims
from scheduler.simulation.queries.rejections import RejectionReason

# No profile has this name, so a pod with it keeps its nomination and is never scheduled.
_UNSERVED_SCHEDULER = ""
# The name of a profile that no pod uses, and that only turns the counting of quotas on.
_QUOTA_ACCOUNTING_PROFILE = "(quotas)"


class SimulatedCluster:
    """The initial state has the snapshot's objects and bound pods."""

    def __init__(self, snapshot: ClusterSnapshot, profiles: Profiles, seed: int = 0) -> None:
        self.engine = Engine((), STORED, seed=seed)
        self.cluster = self.engine.cluster
        self._snapshot = snapshot
        self.profiles = profiles
        self._now = 0.0
        self._transaction: Transaction | None = None
        # For each pod that `assume` has given devices, what takes them back.
        self._assumed: dict[str, Callable[[], object]] = {}
        if snapshot.read_at is not None:
            self.engine.set_wall_clock(snapshot.read_at, self._now)
        self.engine.tick(self._now)
        for cls, objects in snapshot.objects.items():
            if cls is not PodInfo:
                for obj in objects.values():
                    self.put(obj)
        for member in gangs.list_finished_members(snapshot.pods.values()):
            self.put(member)
        for pod in snapshot.pods.values():
            if pod.node_name:
                self.put(pod)
            elif pod.nominated_node:
                self.put(replace(pod, scheduler_name=_UNSERVED_SCHEDULER))
        waiting = set(snapshot.new_claims) | {""}
        self._spare_volumes = [
            key for key, v in snapshot.get_objects(Volume).items() if v.claim_key in waiting
        ]
        self.create_claims(snapshot.get_objects(Claim)[key] for key in snapshot.new_claims)

    def get_profile(self, pod: PodInfo) -> Profile:
        name = pod.scheduler_name
        if name not in self.engine.profiles:
            profile = gangs.disable_reservations(self.profiles.use_profile(name))
            self.set_profile(profile)
            if profile.sharing is None and self.profiles.is_known(name):
                # One profile with quotas keeps all of Berth's from evicting the teams' pods.
                self.enable_quotas()
            if sources := load_sources([profile]):
                for sample in load.make_samples(self._snapshot, sources):
                    self.engine.upsert(sample, self._now)
        return self.engine.profiles[name]

    def run_cycle(self, pod: PodInfo) -> Decision:
        """Run one cycle without preemption or side effects, under the pod's profile. Raises AttemptError."""
        self.get_profile(pod)
        return self.engine.decide(pod, preempt=False)

    def find_gate(self, pod: PodInfo) -> RejectionReason | None:
        """Return the first PreEnqueue plugin that keeps `pod` out of the queue, with its message."""
        for plugin in self.get_profile(pod).pre_enqueue:
            try:
                if verdict := plugin.pre_enqueue(pod, self.cluster):
                    return RejectionReason(plugin.name, verdict.message)
            except Exception as error:
                return RejectionReason(
                    plugin.name, f'held by an error in PreEnqueue plugin "{plugin.name}": {error}'
                )
        return None

    def enable_quotas(self) -> None:
        """Turn quota accounting on if any profile enforces quotas, even one that no pod uses."""
        if self.cluster.teams is None and (profile := self.profiles.find_quota_profile()) is not None:
            self.set_profile(
                dataclasses.replace(gangs.disable_reservations(profile), name=_QUOTA_ACCOUNTING_PROFILE)
            )

    def set_profile(self, profile: Profile) -> None:
        self.engine.set_profiles({**self.engine.profiles, profile.name: profile}.values(), self._now)

    def put(self, obj: Object) -> None:
        if self._transaction is not None:
            self._transaction.save(obj)
        self.engine.upsert(obj, self._now)

    def remove(self, obj: Object) -> None:
        if self._transaction is not None:
            self._transaction.save(obj)
        self.engine.delete(obj, self._now)
        if isinstance(obj, PodInfo):
            self._forget_pod(obj.uid)

    def delete_pod(self, pod: PodInfo) -> None:
        """Remove `pod`, and deallocate the devices that only it uses."""
        self.remove(pod)
        for claim in release_claims(pod, self.cluster.objects.all(ResourceClaim)):
            self.put(claim)

    def assume_pod(self, pod: PodInfo, node: str) -> None:
        """Put `pod` on `node`, which must be feasible, and reserve its devices."""
        supplier = self.get_profile(pod).supplier
        self.put(replace(pod, node_name=node))
        if pod.devices is not None and isinstance(supplier, Reserve):
            supplier.reserve(pod, node, self.cluster)
            self._assumed[pod.uid] = partial(supplier.unreserve, pod, node, self.cluster)
            if self._transaction is not None:
                self._transaction.on_undo(partial(self._forget_pod, pod.uid))

    def _forget_pod(self, uid: str) -> None:
        if undo := self._assumed.pop(uid, None):
            undo()

    def create_claims(self, claims: Iterable[Claim]) -> None:
        for claim in claims:
            for obj in (claim, *storage.bind_immediate_claim(claim, self.cluster, self._spare_volumes)):
                self.put(obj)

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        """Roll back every change that is made in the block."""
        outer = self._transaction
        with Transaction(self.cluster) as self._transaction:
            # The engine changes these by itself when a pod preempts.
            self._transaction.save_evicting()
            for nominee in self.cluster.nominees.pods:
                self._transaction.save(nominee)
            try:
                yield
            finally:
                self._transaction = outer

    def get_usage(self) -> dict[str, Usage]:
        """Return the cluster-wide usage of each resource that some node has."""
        names = self.cluster.derive(_list_resource_names)
        nodes, size = self.cluster.nodes, len(self.cluster)
        return {
            name: Usage(
                *(sum(c.view[:size].tolist()) for c in (nodes.requested(name), nodes.allocatable(name)))
            )
            for name in names
        }

    def get_device_usage(self) -> dict[str, Usage]:
        """Return the device usage by driver."""
        return {driver: Usage(*counts) for driver, counts in devices.count_by_driver(self.cluster).items()}


def _list_resource_names(cluster: Cluster) -> list[str]:
    names = {
        name for allocatable in {node.allocatable for node in cluster.nodes.infos} for name in allocatable
    }
    return sorted(names, key=lambda name: (name not in ("cpu", "memory"), name == "pods", name))
