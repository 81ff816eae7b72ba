"""What the load-aware plugins share: Trimaran's `metricProvider` arguments, and each node's expected use."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal
from urllib.parse import urlsplit

import numpy as np
from msgspec import Meta

from scheduler.cache.arrays import Floats, Ints, Mask
from scheduler.cache.rows import Rows
from scheduler.cache.usage import SCORED
from scheduler.framework.args import Args
from scheduler.framework.profile import Profile
from scheduler.framework.spec import ArgumentError, Plugin
from scheduler.model.addresses import is_http_url
from scheduler.plugins.load.index import Load, LoadIndex
from scheduler.plugins.load.samples import MEASURED, Endpoint, LoadSource

_Seconds = Annotated[float, Meta(ge=1, le=86400)]
# The recording rules of kube-prometheus, which Trimaran reads too.
_QUERIES = ("instance:node_cpu:ratio", "instance:node_memory_utilisation:ratio")


class MetricProvider(Args, frozen=True):
    type: Literal["", "KubernetesMetricsServer", "Prometheus", "SignalFx"] = ""
    address: str = ""
    token: str = ""
    insecure_skip_verify: bool = False
    # The rest are Berth's own.
    token_file: str = ""
    ca_file: str = ""
    ca_data: str = ""
    cpu_query: str = ""
    memory_query: str = ""
    node_label: str = ""
    interval_seconds: _Seconds = 30
    window_seconds: _Seconds = 900
    max_age_seconds: _Seconds = 180
    warm_up_seconds: Annotated[float, Meta(ge=0, le=86400)] = 60


class LoadArgs(Args, frozen=True):
    metric_provider: MetricProvider = MetricProvider()
    watcher_address: str = ""


class LoadPlugin(Plugin):
    def __init__(self, args: LoadArgs) -> None:
        self.load_source = _source(args)


def load_sources(profiles: Iterable[Profile]) -> set[LoadSource]:
    """Where the profiles' filters and scores get their measured load."""
    plugins = (
        step.plugin for profile in profiles for steps in (profile.filters, profile.scores) for step in steps
    )
    return {plugin.load_source for plugin in plugins if isinstance(plugin, LoadPlugin)}


def _source(args: LoadArgs) -> LoadSource:
    """Raises ArgumentError. No message repeats a value, since any of them may hold a secret."""
    provider = args.metric_provider
    if args.watcher_address:
        raise ArgumentError(
            "watcherAddress",
            "load-watcher is not supported; remove this, and set metricProvider to the source that it reads",
        )
    if provider.type == "SignalFx":
        raise ArgumentError(
            "metricProvider.type", "SignalFx is not supported; use KubernetesMetricsServer or Prometheus"
        )
    if provider.max_age_seconds <= provider.interval_seconds:
        raise ArgumentError("metricProvider.maxAgeSeconds", "must be greater than intervalSeconds")
    if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)?", provider.node_label):
        raise ArgumentError("metricProvider.nodeLabel", "must be the name of a Prometheus label")
    if provider.type != "Prometheus":
        for name, spelling in zip(provider.__struct_fields__, provider.__struct_encode_fields__, strict=True):
            value = getattr(provider, name)
            if name != "type" and isinstance(value, str) and value:
                raise ArgumentError(f"metricProvider.{spelling}", "needs type: Prometheus")
    return LoadSource(
        endpoint=_endpoint(provider) if provider.type == "Prometheus" else None,
        queries=(provider.cpu_query or _QUERIES[0], provider.memory_query or _QUERIES[1]),
        node_label=provider.node_label or "instance",
        interval=provider.interval_seconds,
        window=provider.window_seconds,
        max_age=provider.max_age_seconds,
        warm_up=provider.warm_up_seconds,
    )


def _endpoint(provider: MetricProvider) -> Endpoint:
    address, token = provider.address, provider.token.strip()
    if not is_http_url(address) or not is_token(address):
        raise ArgumentError("metricProvider.address", "must be the http or https URL of Prometheus")
    if "@" in urlsplit(address).netloc or "?" in address or "#" in address:
        raise ArgumentError("metricProvider.address", "must have no user, password, query or fragment")
    if token and not is_token(token):
        raise ArgumentError("metricProvider.token", "must be printable ASCII with no spaces")
    if token and provider.token_file:
        raise ArgumentError("metricProvider.tokenFile", "cannot be set together with token")
    if provider.ca_data and provider.ca_file:
        raise ArgumentError("metricProvider.caFile", "cannot be set together with caData")
    if provider.ca_data and "-----BEGIN CERTIFICATE-----" not in provider.ca_data:
        raise ArgumentError("metricProvider.caData", "must be PEM text, starting -----BEGIN CERTIFICATE-----")
    return Endpoint(
        address=address.rstrip("/"),
        token=token,
        token_file=provider.token_file,
        ca_file=provider.ca_file,
        ca_data=provider.ca_data,
        insecure=provider.insecure_skip_verify,
    )


def is_token(text: str) -> bool:
    """Whether the text can stand in a request as it is."""
    return re.fullmatch(r"[!-~]+", text) is not None


class NodeUse:
    """One resource on some rows, in millicores or bytes. With no fresh reading, requests stand in."""

    def __init__(self, source: LoadSource, resource: str, rows: Rows) -> None:
        self._resource = resource
        self._rows = rows
        columns = rows.cluster.get_index(LoadIndex).columns(source)
        if columns is None:
            self._columns = np.zeros((len(Load), rows.size))
            self._columns[Load.CAPACITY] = rows.allocatable(resource)
        else:
            self._columns = columns[MEASURED.index(resource)][:, rows.index]
        self.measured: Mask = self._columns[Load.MEASURED] > 0

    def __getitem__(self, column: Load) -> Floats:
        values: Floats = self._columns[column]
        return values

    def expected(self, new_pods: Floats) -> Floats:
        """The level, plus what the pods that it does not show yet are taken to use."""
        return np.where(
            self.measured, self[Load.LEVEL] + new_pods, self._rows.requested(SCORED[self._resource])
        )


def share(amounts: Floats | Ints, whole: Ints) -> Floats:
    """As fractions within 0..1. Any amount fills a node that has none of the resource."""
    return np.minimum(amounts / np.maximum(whole, 1), 1.0)


def nearest(scores: Floats) -> Floats:
    """Halves round up, as Go's math.Round has it."""
    return np.floor(scores + 0.5)
