"""The metrics that are read off the engine, the writes and the informers at each scrape."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, product
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from scheduler.controller.pod_groups import PHASES
from scheduler.engine.queue.states import State
from scheduler.engine.reader import EngineReader
from scheduler.kube.informer import Informer
from scheduler.plugins.devices.index import DeviceIndex
from scheduler.plugins.devices.slices import Slice
from scheduler.plugins.devices.work_budget import WorkBudget
from scheduler.plugins.quota.report import team_uses
from scheduler.service.dispatcher import Dispatcher
from scheduler.service.group_status import GroupStatus
from scheduler.telemetry.logs import Output

_QUEUES = (State.ACTIVE, State.BACKOFF, State.UNSCHEDULABLE, State.GATED)
_MAX_DRIVERS = 20
_MAX_SCHEDULERS = 20
_DEVICE_EFFORT = 50_000
_MAX_TEAMS = 250
_MAX_TEAM_RESOURCES = 8
# No namespace can have this name.
_OTHER_TEAMS = "_other"


def family(name: str, text: str, labels: str, samples: Mapping[Any, float]) -> Metric:
    """A counter if the name ends in _total. A sample's key is its label value, or a tuple of them."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(name, text, labels=labels.split())
    for values, number in samples.items():
        metric.add_metric(values if isinstance(values, tuple) else (values,), number)
    return metric


def engine_metrics(engine: EngineReader) -> Iterator[Metric]:
    cluster = engine.cluster
    yield family("scheduler_pending_pods", "Pending pods.", "queue", {q: engine.count(q) for q in _QUEUES})
    yield family(
        "scheduler_queue_incoming_pods_total", "Pods put in a queue.", "queue event", engine.arrivals
    )
    yield family(
        "scheduler_unschedulable_pods", "Pods that a plugin rejects.", "plugin profile", engine.rejections()
    )
    yield family(
        "scheduler_preemption_attempts_total", "Attempts to preempt.", "", {(): engine.preemption_attempts}
    )
    sizes = {"nodes": len(cluster), "pods": len(cluster.pods), "assumed_pods": len(cluster.assumed)}
    yield family("scheduler_cache_size", "Objects in the cache.", "type", sizes)
    overcommitted = {(): cluster.nodes.count_overcommitted()}
    yield family(
        "berth_overcommitted_nodes", "Nodes whose pods request more than they have.", "", overcommitted
    )
    deferred = dict(engine.count_deferred_pods().most_common(_MAX_SCHEDULERS))
    yield family("berth_deferred_pods", "Pods that wait for another scheduler's.", "scheduler", deferred)
    since = engine.get_oldest_deferral_time()
    age = {(): 0 if since is None else time.monotonic() - since}
    yield family("berth_oldest_deferred_pod_seconds", "The longest wait for headroom.", "", age)
    yield family("berth_fenced_nodes", "Nodes with our fence.", "", {(): len(engine.get_fenced_nodes())})
    denied = {(): float(bool(engine.fence_denial))}
    yield family("berth_fence_denied", "1 if the API server denied the last fence.", "", denied)
    since = engine.get_oldest_arrival_time()
    age = {(): 0 if since is None else time.monotonic() - since}
    yield family("berth_oldest_pending_pod_seconds", "The longest wait for a node.", "", age)


def output_metrics(output: Output) -> Iterator[Metric]:
    dropped = {stream: log_stream.dropped for stream, log_stream in output._asdict().items()}
    yield family("berth_log_lines_dropped_total", "Lines that nobody read.", "stream", dropped)


def gang_metrics(engine: EngineReader, keepers: Iterable[GroupStatus], *, leading: bool) -> Iterator[Metric]:
    yield family("berth_gang_attempts_total", "Attempts to place a gang.", "result", engine.gang_attempts)
    yield family(
        "berth_pending_gangs", "Gangs with a member that is not bound.", "", {(): engine.pending_gangs}
    )
    yield family(
        "berth_short_gangs", "Gangs that run with too few members.", "", {(): engine.count_degraded_gangs()}
    )
    # A standby keeps holds for when it takes over, and only then looks which have expired.
    held = {reason: count if leading else 0 for reason, count in engine.count_reservations().items()}
    yield family("berth_held_places", "Members of gangs for which room is held.", "reason", held)
    counts = sum((keeper.phases() for keeper in keepers), Counter())
    yield family("berth_pod_groups", "PodGroups.", "phase", {phase: counts[phase] for phase in PHASES})


def device_metrics(engine: EngineReader) -> Iterator[Metric]:
    samples: Counter[tuple[str, str]] = Counter()
    if engine.cluster.objects.all(Slice):
        device_index = engine.cluster.get_index(DeviceIndex)
        if device_index.catch_up(WorkBudget(_DEVICE_EFFORT)):
            drivers = sorted({driver for driver, _ in device_index.inventory.by_driver})[:_MAX_DRIVERS]
            samples.update(dict.fromkeys(product(drivers, ("free", "allocated")), 0))
            for (driver, taken), count in device_index.inventory.by_driver.items():
                samples[driver if driver in drivers else "other", "allocated" if taken else "free"] += count
    yield family("berth_devices", "Devices that ResourceSlices offer.", "driver state", samples)


def team_metrics(engine: EngineReader, reclaimed: Mapping[str, int], *, leading: bool) -> Iterator[Metric]:
    """A standby has judged no pod, and would only double the series. The oldest quotas get their own."""
    uses = team_uses(engine.cluster) if leading else {}
    waiting = engine.count_waiting_by_namespace() if uses else Counter()
    named = set(islice(uses, _MAX_TEAMS))
    in_quotas = chain.from_iterable((*use.quota.min, *use.quota.max) for use in uses.values())
    resources = list(dict.fromkeys(in_quotas))[:_MAX_TEAM_RESOURCES]
    samples: defaultdict[str, defaultdict[Any, float]] = defaultdict(lambda: defaultdict(float))
    for namespace, use in uses.items():
        team = namespace if namespace in named else _OTHER_TEAMS
        borrowed = dict.fromkeys(use.min, 0) | use.borrowed
        amounts: dict[str, Mapping[str, int]] = {"used": use.used, "min": use.min, "borrowed": borrowed}
        if namespace in named:
            amounts["max"] = use.quota.max
            samples["share"][team] = use.share
        for (name, its), resource in product(amounts.items(), resources):
            if resource in its:
                samples[name][team, resource] += its[resource] / (1000 if resource == "cpu" else 1)
        samples["waiting"][team, "max"] += waiting[namespace, True]
        samples["waiting"][team, "room"] += waiting[namespace, False]
        samples["reclaimed"][team] += reclaimed.get(namespace, 0)
    for name, text in (
        ("used", "What a team's placed and nominated pods request."),
        ("min", "What a team is guaranteed."),
        ("max", "What a team may use at most."),
        ("borrowed", "What a team uses above its min."),
    ):
        yield family(f"berth_quota_{name}", text, "team resource", samples[name])
    yield family(
        "berth_quota_share", "The part of the cluster borrowed, by weight.", "team", samples["share"]
    )
    yield family("berth_quota_waiting_pods", "A team's waiting pods.", "team reason", samples["waiting"])
    yield family("berth_quota_reclaimed_pods_total", "Pods lost to reclaim.", "team", samples["reclaimed"])


def write_metrics(dispatcher: Dispatcher) -> Iterator[Metric]:
    troubled = {reason: len(namespaces) for reason, namespaces in dispatcher.pauses.troubled().items()}
    yield family("berth_troubled_namespaces", "Namespaces whose writes are slow or fail.", "reason", troubled)
    yield family("berth_unsettled_binds", "Bindings in doubt now.", "", {(): len(dispatcher.binder.doubts)})
    in_doubt = {(): len(dispatcher.conditional_writer.in_doubt)}
    yield family("berth_unsettled_claim_writes", "Writes to ResourceClaims in doubt now.", "", in_doubt)
    yield family("berth_bind_window", "How many Bindings may be in flight.", "", {(): dispatcher.window.size})


def informer_metrics(informers: Iterable[Informer]) -> Iterator[Metric]:
    now = time.monotonic()
    by_resource = {informer.kind.resource: informer for informer in informers}
    silence = {resource: now - informer.heard_at for resource, informer in by_resource.items()}
    yield family("berth_watch_silence_seconds", "Time since a watch last showed life.", "resource", silence)
    relists = {resource: informer.relists for resource, informer in by_resource.items()}
    yield family("berth_relists_total", "Lists after the first.", "resource", relists)
