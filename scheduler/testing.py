"""For plugin authors' tests: places the pods of some manifests, with no cluster. `place` is public API."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import Any, NamedTuple

from scheduler.config.errors import ConfigError
from scheduler.config.load import build_config
from scheduler.config.registry import Registry
from scheduler.config.schema import API_VERSION
from scheduler.framework.interface import Fault
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import make_profiles_from_config
from scheduler.manifests.sources.files import ManifestReader
from scheduler.sdk.adapter import adapt
from scheduler.simulation.controllers.workloads import expand_workloads
from scheduler.simulation.driver import Simulation

__all__ = ["Result", "place"]


class Result(NamedTuple):
    """Both go by "namespace/name"."""

    nodes: dict[str, str]
    # Why each of the other pods has no node.
    pending: dict[str, str]


def place(
    *manifests: str | PathLike[str],
    plugins: Iterable[object] = (),
    profile: Mapping[str, Any] | None = None,
) -> Result:
    """Does as `berth simulate` does with these files or folders. Raises ValueError for bad input.

    The plugins, classes or decorated functions, are enabled beside the defaults. `profile` holds more
    fields of a profile, such as `pluginConfig`.
    """
    try:
        classes = [adapt(plugin) for plugin in plugins]
    except Fault as fault:
        raise ConfigError("plugins", str(fault)) from None
    spec = dict(profile or {})
    points = spec["plugins"] = dict(spec.get("plugins") or {})
    given = points.get("multiPoint") or {}
    # The caller's entry for a plugin stands, since it may give a weight.
    entries = {cls.spec.name: {"name": cls.spec.name} for cls in classes}
    entries |= {entry.get("name"): entry for entry in given.get("enabled") or ()}
    points["multiPoint"] = {**given, "enabled": list(entries.values())}
    document = {"apiVersion": API_VERSION, "kind": "KubeSchedulerConfiguration", "profiles": [spec]}
    profiles = make_profiles_from_config(build_config(document, None, Registry(classes)), "the test")

    reader = ManifestReader()
    reader.read_paths([fspath(path) for path in manifests])
    snapshot = ClusterSnapshot(reader.manifests)
    expand_workloads(snapshot)
    outcome = Simulation(snapshot, profiles).schedule_pods(snapshot.list_pending_pods())
    return Result(
        {pod.key: outcome.nodes[pod.uid] for pod in outcome.pods if pod.uid in outcome.nodes},
        {pod.key: outcome.get_failure(pod).message for pod in outcome.pending},
    )
