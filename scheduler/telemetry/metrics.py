"""Prometheus metrics. Those named scheduler_* have kube-scheduler's labels and buckets; berth_* are ours."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import version
from typing import Any, override

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.registry import Collector


def _exponential(start: float, factor: float, count: int) -> list[float]:
    """By repeated multiplication, so that the bounds equal upstream's to the last digit."""
    bounds = [start]
    while len(bounds) < count:
        bounds.append(bounds[-1] * factor)
    return bounds


class _OnScrape(Collector):
    def __init__(self, collect: Callable[[], Iterable[Metric]]) -> None:
        self._collect = collect

    @override
    def collect(self) -> Iterable[Metric]:
        return self._collect()


class Metrics:
    """A labelled metric is a function from its label values to the series, since `labels` is slow."""

    def __init__(self, host: str) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        prometheus_client.ProcessCollector(registry=self.registry)
        self._host = host
        self._by_profile: list[Any] = []
        Gauge("berth_build_info", "Berth's version.", ["version"], registry=self.registry).labels(
            version("berth-scheduler")
        ).set(1)
        self._requests = self._counter(
            "rest_client_requests", "Requests to the API server.", "code method host"
        )
        self._attempts = self._counter(
            "scheduler_schedule_attempts", "Attempts to schedule a pod.", "result profile"
        )
        self._attempt_seconds = self._histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "Time for one attempt, its binding included.",
            "result profile",
            _exponential(0.001, 2, 15),
        )
        self.algorithm_seconds = self._histogram(
            "scheduler_scheduling_algorithm_duration_seconds",
            "Time to decide.",
            "",
            _exponential(0.001, 2, 15),
        )()
        self._attempts_per_pod = self._histogram(
            "scheduler_pod_scheduling_attempts", "Attempts that a bound pod took.", "", _exponential(1, 2, 5)
        )()
        self._sli_seconds = self._histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "Time from a pod's first attempt until it was bound.",
            "attempts",
            _exponential(0.01, 2, 20),
        )
        self.point_seconds = self._histogram(
            "scheduler_framework_extension_point_duration_seconds",
            "Time for all plugins of an extension point, in a sample of the cycles.",
            "extension_point status profile",
            _exponential(0.0001, 2, 12),
        )
        self.plugin_seconds = self._histogram(
            "scheduler_plugin_execution_duration_seconds",
            "Time for one plugin at an extension point, in a sample of the cycles.",
            "plugin extension_point status",
            _exponential(0.00001, 1.5, 20),
        )
        self.victims = self._histogram(
            "scheduler_preemption_victims", "Victims of one preemption.", "", _exponential(1, 2, 7)
        )()
        self.binds = self._counter("berth_binds", "Bindings sent, by how they ended.", "result")
        self.binds_in_doubt = self._counter(
            "berth_binds_in_doubt", "Bindings that got no clear answer.", ""
        )()
        self.events_dropped = self._counter("berth_events_dropped", "Events that could not be written.", "")()
        self.loop_lag = self._histogram(
            "berth_loop_lag_seconds",
            "The event loop's longest stall in each second.",
            "",
            [0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10],
        )()
        for result in ("bound", "failed"):
            self.binds(result)

    def _counter(self, name: str, text: str, labels: str) -> Callable[..., Counter]:
        return self._series(Counter(name, text, labels.split(), registry=self.registry), labels)

    def _histogram(self, name: str, text: str, labels: str, buckets: list[float]) -> Callable[..., Histogram]:
        return self._series(
            Histogram(name, text, labels.split(), registry=self.registry, buckets=buckets), labels
        )

    def _series(self, metric: Any, labels: str) -> Callable[..., Any]:
        if not labels:
            return lambda: metric
        series = cache(metric.labels)
        if "profile" in labels:
            self._by_profile.append((metric, series))
        return series

    def on_scrape(self, collect: Callable[[], Iterable[Metric]]) -> None:
        self.registry.register(_OnScrape(collect))

    def add_profile(self, profile: str) -> None:
        """A counter that starts at 0 lets `rate` see its first increase."""
        for result in ("scheduled", "unschedulable", "error"):
            self._attempts(result, profile)

    def drop_profile(self, profile: str) -> None:
        for metric, series in self._by_profile:
            metric.remove_by_labels({"profile": profile})
            series.cache_clear()

    def request(self, method: str, status: int) -> None:
        self._requests(status or "<error>", method, self._host).inc()

    def attempt(self, result: str, profile: str, seconds: float) -> None:
        self._attempts(result, profile).inc()
        self._attempt_seconds(result, profile).observe(seconds)

    def pod_bound(self, attempts: int, seconds_since_first: float) -> None:
        self._attempts_per_pod.observe(attempts)
        self._sli_seconds(attempts if attempts < 15 else "15+").observe(seconds_since_first)


class CycleTimer:
    """The engine's Stopwatch for one cycle."""

    def __init__(self) -> None:
        self._laps: list[tuple[str, str, float]] = []
        self._last = time.perf_counter()

    def lap(self, point: str, plugin: str) -> None:
        now = time.perf_counter()
        self._laps.append((point, plugin, now - self._last))
        self._last = now

    def record(self, metrics: Metrics, profile: str, placed: bool) -> None:
        totals: defaultdict[str, float] = defaultdict(float)
        for point, plugin, seconds in self._laps:
            totals[point] += seconds
            metrics.plugin_seconds(plugin, point, _status(point, placed)).observe(seconds)
        for point, seconds in totals.items():
            metrics.point_seconds(point, _status(point, placed), profile).observe(seconds)


def _status(point: str, placed: bool) -> str:
    return "Unschedulable" if point in ("Filter", "PostFilter") and not placed else "Success"
