"""Measured node load: where it comes from, and what a series of readings adds up to.

Times here are seconds since the epoch, as the source and the kubelets tell them.
"""

import math
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from scheduler.model.meta import WireObject
from scheduler.model.quantity import Quantity, parse_amount
from scheduler.model.values import seconds

MEASURED = ("cpu", "memory")
METRICS_API = "metrics.k8s.io"
MAX_READINGS = 120


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    """A Prometheus server, and how to reach it."""

    address: str
    token: str = field(default="", repr=False)
    token_file: str = ""
    ca_file: str = ""
    ca_data: str = ""
    insecure: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class LoadSource:
    """Plugins whose sources are equal share one poller and one sample."""

    # None for the metrics API.
    endpoint: Endpoint | None
    # One for each of MEASURED, and the label of their results that names the node.
    queries: tuple[str, ...]
    node_label: str
    interval: float
    window: float
    max_age: float
    # How long after its start a pod takes to show in a reading.
    warm_up: float

    @property
    def name(self) -> str:
        return self.endpoint.address if self.endpoint else METRICS_API


class Reading(NamedTuple):
    resource: str
    node: str
    at: float
    amount: float


class Use(NamedTuple):
    """One node's use of one resource: its last reading, and the mean and deviation over the window."""

    at: float
    latest: float
    mean: float
    deviation: float


@dataclass(frozen=True, slots=True)
class LoadSample:
    """All that is known from one source. It replaces the last sample, and holds nothing stale."""

    source: LoadSource
    # By resource, then by node.
    uses: Mapping[str, Mapping[str, Use]]
    # Whether amounts are fractions of the node's capacity. Otherwise they are millicores and bytes.
    relative: bool = False

    @property
    def key(self) -> str:
        # Two sources can have one address and differ in their queries.
        return f"{self.source.name} {hash(self.source)}"


class History:
    """Each node's readings within the window, and at most MAX_READINGS of them."""

    def __init__(self, source: LoadSource, *, relative: bool = False) -> None:
        self._source = source
        self._relative = relative
        # By (resource, node): times and amounts, oldest first.
        self._series: dict[tuple[str, str], tuple[array[float], array[float]]] = {}

    def sample(self, readings: Iterable[Reading], now: float) -> LoadSample:
        """Take in the readings, oldest first. With none, what is known only gets older."""
        max_age = self._source.max_age
        for reading in readings:
            # NaN fails both tests. A reading from the far future would never go stale.
            if 0 <= reading.amount < 2.0**63 and reading.at <= now + max_age:
                self._add(reading)
        self._series = {key: series for key, series in self._series.items() if now - series[0][-1] <= max_age}
        uses: dict[str, dict[str, Use]] = {resource: {} for resource in MEASURED}
        for (resource, node), (times, amounts) in self._series.items():
            # Measured from the last reading, so that a constant series has a deviation of exactly 0.
            offsets = [amount - amounts[-1] for amount in amounts]
            shift = sum(offsets) / len(offsets)
            deviation = math.dist(offsets, [shift] * len(offsets)) / math.sqrt(len(offsets))
            uses[resource][node] = Use(times[-1], amounts[-1], amounts[-1] + shift, deviation)
        return LoadSample(self._source, uses, self._relative)

    def _add(self, reading: Reading) -> None:
        key = reading.resource, reading.node
        if key not in self._series:
            self._series[key] = array("d"), array("d")
        times, amounts = self._series[key]
        if times and reading.at <= times[-1]:
            # The source has nothing newer, and a reading that is polled twice must not count twice.
            if reading.at == times[-1]:
                amounts[-1] = reading.amount
            return
        times.append(reading.at)
        amounts.append(reading.amount)
        while len(times) > MAX_READINGS or reading.at - times[0] > self._source.window:
            del times[0], amounts[0]


class _WireNodeMetrics(WireObject):
    timestamp: str | None = None
    usage: dict[str, Quantity] | None = None


_decode_node_metrics = msgspec.json.Decoder(_WireNodeMetrics).decode


def read_node_metrics(raw: bytes, default_time: float) -> list[Reading]:
    """The readings in one NodeMetrics object. Raises ValueError."""
    wire = _decode_node_metrics(raw)
    at, usage = seconds(wire.timestamp, default_time), wire.usage or {}
    return [Reading(r, wire.metadata.name, at, parse_amount(r, usage[r])) for r in MEASURED if r in usage]


def samples_from_manifests(
    manifests: Iterable[Mapping[str, Any]], sources: Iterable[LoadSource]
) -> list[LoadSample]:
    """NodeMetrics manifests as a sample for each source, as if polled at the newest of their timestamps.

    Several for one node make up its window. Raises ValueError, naming the object.
    """
    readings: list[Reading] = []
    for manifest in manifests:
        try:
            readings += read_node_metrics(msgspec.json.encode(manifest), math.inf)
        except (ValueError, TypeError) as error:
            metadata = manifest.get("metadata")
            name = metadata.get("name") if isinstance(metadata, dict) else None
            raise ValueError(f"NodeMetrics {name!r}: {error}") from None
    # With no timestamp at all, the readings are later than the start of any pod.
    now = max((reading.at for reading in readings if reading.at < math.inf), default=2.0**40)
    readings = sorted((r._replace(at=min(r.at, now)) for r in readings), key=lambda reading: reading.at)
    return [History(source).sample(readings, now) for source in sources]
