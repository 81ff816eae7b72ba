"""Simulates every source of measured load, including Prometheus, with the input's NodeMetrics."""

from collections.abc import Iterable

from scheduler.config.errors import ConfigError
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.schema.checks import validate_body
from scheduler.plugins.load.samples import LoadSample, LoadSource, samples_from_manifests

_NO_LOAD = (
    "The profile goes by measured load, and there are no NodeMetrics of these nodes. Requests stand in."
)


def make_samples(snapshot: ClusterSnapshot, sources: Iterable[LoadSource]) -> list[LoadSample]:
    bodies = [validate_body(manifest) for manifest in snapshot.node_metrics]
    if not any(manifest.name in snapshot.nodes for manifest in snapshot.node_metrics):
        snapshot.add_note_once(_NO_LOAD)
    try:
        return samples_from_manifests(bodies, sources)
    except ValueError as error:
        files = ", ".join(dict.fromkeys(manifest.source for manifest in snapshot.node_metrics))
        raise ConfigError(files, str(error)) from None
