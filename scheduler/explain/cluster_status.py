"""The scheduling status of a whole cluster. `berth status -o json` serializes these structs."""

import msgspec

from scheduler.explain.pending_workloads import PendingWorkload
from scheduler.manifests.schedulers import Scheduler
from scheduler.simulation.queries.gangs import GangState
from scheduler.simulation.queries.pools import Pool
from scheduler.simulation.queries.quotas import Team


class ReservedCapacity(msgspec.Struct, frozen=True):
    # Such as "nominated for Pod a/b", or "saved for Job a/b".
    reason: str
    # Empty where only the running scheduler knows them.
    nodes: list[str]


class ClusterStatus(msgspec.Struct, rename="camel"):
    nodes: int
    # Those on nodes, and those that wait.
    pods: int
    waiting_pods: int
    # Each says that a user's plugin was left out.
    warnings: list[str]
    schedulers: list[Scheduler]
    waiting: list[PendingWorkload]
    partial_gangs: list[GangState]
    holds: list[ReservedCapacity]
    teams: list[Team]
    waiting_by_namespace: dict[str, int]
    pools: list[Pool]
    notes: list[str]
