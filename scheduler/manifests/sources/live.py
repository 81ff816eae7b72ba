"""One read of a cluster, with the user's own credentials. It sends nothing but GET."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from itertools import pairwise

import msgspec

from scheduler.config.errors import ConfigError
from scheduler.config.load import DEFAULT_NAME
from scheduler.config.schema import API_VERSION
from scheduler.kube import credentials
from scheduler.kube.client import Client, decode, segment
from scheduler.kube.errors import ApiError, CredentialsError
from scheduler.kube.listing import pages, served_path
from scheduler.manifests.kinds import CONFIG_MAP, CRD, KUBE_SCHEDULER_LEASE, LEASE, LISTED, NODE_METRICS
from scheduler.manifests.manifest import (
    DENIED,
    LIVE,
    NOT_SERVED,
    RELEASE_MARK,
    UNLISTED,
    Body,
    Manifest,
    get_nested,
)
from scheduler.manifests.sources.leases import read_leases
from scheduler.manifests.sources.read_record import RECORD_KEY, RECORD_MARK, ReadRecord
from scheduler.manifests.sources.releases import find_releases
from scheduler.model.kind import Kind, Resource
from scheduler.model.kinds import NODE, POD
from scheduler.model.meta import WireObject
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA

_DEFAULT_CONFIG = f"{{apiVersion: {API_VERSION}, kind: KubeSchedulerConfiguration}}"
# The key under which a release's ConfigMap keeps each flag.
_KEPT_FLAGS = {
    "--node-pool": "nodePool",
    "--scheduler-name": "schedulerName",
    "--leader-elect": "leaderElect",
    "--leader-elect-resource-name": "leaseName",
    "--leader-elect-resource-namespace": "leaseNamespace",
}


@dataclass(slots=True)
class ClusterListing:
    # That of the kubeconfig's context.
    namespace: str
    manifests: list[Manifest] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Not in `notes`, because it matters only under a profile that enforces quotas.
    lacks_quotas: bool = False


def read_cluster(
    kubeconfig: str | None, context: str | None, progress: Callable[[str], None]
) -> ClusterListing:
    """Raises ConfigError."""
    source = credentials.Source(kubeconfig, context)
    try:
        return asyncio.run(_read_with_new_client(source, credentials.load(source), progress))
    except (ApiError, CredentialsError) as error:
        raise ConfigError("cannot read the cluster", str(error)) from None


async def _read_with_new_client(
    source: credentials.Source, loaded: credentials.Credentials, progress: Callable[[str], None]
) -> ClusterListing:
    client = Client(source, loaded)
    try:
        return await list_cluster(client, LISTED, progress)
    finally:
        await client.close()


async def list_cluster(
    client: Client, kinds: Iterable[Resource], progress: Callable[[str], None]
) -> ClusterListing:
    """List `kinds`, a subset of LISTED, plus the releases, the Leases and a ReadRecord. Raises ApiError."""
    reading = ClusterListing(client.credentials.namespace)
    denied = await _list_all(client, kinds, reading, progress)
    if denied:
        names = ", ".join(map(_get_qualified_name, denied))
        reading.notes.append(f"These could not be listed, and are taken not to exist: {names}.")
    releases, problem = await _read_releases(client)
    if problem:
        reading.notes.append(
            f"Berth's own configuration could not be read; --config can supply it: {problem}"
        )
    requested = {KUBE_SCHEDULER_LEASE, *(release.lease for release in find_releases(releases))} - {""}
    leases = await read_leases(client, sorted(requested))
    # The time is taken now, so that no Lease has aged while the rest was read.
    record = ReadRecord(
        read_at=_get_server_time(client),
        has_releases=not problem,
        has_leases=leases.is_complete,
        absent_leases=tuple(leases.absent),
        denied=tuple(kind.resource for kind in denied),
    )
    metadata = {"namespace": "kube-system", "name": "berth-snapshot-record", "labels": {RECORD_MARK: "true"}}
    reading.manifests += releases
    reading.manifests += (
        _make_manifest(LEASE, each["metadata"], spec=each.get("spec", {})) for each in leases.found
    )
    reading.manifests.append(
        _make_manifest(CONFIG_MAP, metadata, data={RECORD_KEY: msgspec.json.encode(record).decode()})
    )
    return reading


def _get_server_time(client: Client) -> float:
    try:
        return parsedate_to_datetime(client.last_date).timestamp()
    except ValueError:
        return time.time()


async def _list_all(
    client: Client, kinds: Iterable[Resource], reading: ClusterListing, progress: Callable[[str], None]
) -> list[Resource]:
    """Returns the kinds that exist and could not be listed."""
    denied = []
    for kind in kinds:
        try:
            await _list_kind(client, kind, reading.manifests, progress)
        except ApiError as error:
            # Few profiles need these, and one that does says that it had none.
            if kind is NODE_METRICS:
                continue
            # An add-on that is broken matters only to the pods that use it.
            is_add_on = isinstance(kind, Kind) and kind.on_demand and kind.needed_by is not None
            is_add_on |= kind is ELASTIC_QUOTA
            if kind in (NODE, POD) or not (error.status in (403, 404) or is_add_on):
                raise
            # A user who lacks the right is refused whether or not the kind exists.
            exists = await _is_served(client, kind) if error.status == 403 else error.status != 404
            if kind is ELASTIC_QUOTA:
                reading.lacks_quotas = exists
                if not exists:
                    continue
            elif exists:
                denied.append(kind)
            if isinstance(kind, Kind) and kind.on_demand:
                why = {UNLISTED: DENIED if exists else NOT_SERVED}
                reading.manifests.append(_make_manifest(CRD, {"name": kind.resource, "annotations": why}))
    return denied


async def _list_kind(
    client: Client, kind: Resource, manifests: list[Manifest], progress: Callable[[str], None]
) -> None:
    path = await served_path(client, kind) if kind.older_versions else ""
    async for page in pages(client, path or kind.path, {}):
        for raw in page.items or ():
            meta = decode(raw, WireObject).metadata
            manifests.append(Manifest(LIVE, kind, meta.namespace, meta.name, True, raw))
        progress(f"reading the cluster: {len(manifests):,} objects")
    if isinstance(kind, Kind) and kind.needed_by:
        # Without it, a kind with no objects would look like one that the cluster does not serve.
        manifests.append(_make_manifest(CRD, {"name": kind.resource}))


def _get_qualified_name(kind: Resource) -> str:
    return kind.resource if sum(each.plural == kind.plural for each in LISTED) > 1 else kind.plural


async def _is_served(client: Client, kind: Resource) -> bool:
    """Whether the API server serves `kind`. True if discovery is inconclusive."""
    try:
        return bool(await served_path(client, kind))
    except ApiError:
        return True


def _make_manifest(kind: Resource, metadata: Body, **parts: Body) -> Manifest:
    body = {"metadata": metadata | {"resourceVersion": "1"}, **parts}
    raw = msgspec.Raw(msgspec.json.encode(body))
    return Manifest(LIVE, kind, metadata.get("namespace", ""), metadata["name"], True, raw)


async def _read_releases(client: Client) -> tuple[list[Manifest], str]:
    """Return a ConfigMap with each release's configuration and flags, and a message for any read failure."""
    try:
        listed = await client.get("/apis/apps/v1/deployments", labelSelector="app.kubernetes.io/name=berth")
    except ApiError as error:
        return [], str(error)
    releases, problem = [], ""
    for deployment in listed["items"] or ():
        namespace, pod = deployment["metadata"]["namespace"], deployment["spec"]["template"]["spec"]
        container = next((each for each in pod["containers"] if "run" in each.get("args", ())), None)
        if container is None:
            continue
        flags = _parse_flags(container["args"])
        data = {key: flags[flag] for flag, key in _KEPT_FLAGS.items() if flag in flags}
        if "--allow-default-scheduler" in flags:
            data["allowDefaultScheduler"] = "true"
        try:
            data["config.yaml"] = await _read_config_text(
                client, namespace, pod, container, flags.get("--config")
            )
        except ApiError as error:
            # Its flags still give its pool.
            problem = problem or str(error)
        metadata = {
            "namespace": namespace,
            "name": f"{deployment['metadata']['name']}-snapshot",
            "labels": {RELEASE_MARK: flags.get("--release", DEFAULT_NAME)},
        }
        releases.append(_make_manifest(CONFIG_MAP, metadata, data=data))
    return releases, problem


def _parse_flags(arguments: list[str]) -> dict[str, str]:
    words: list[str] = []
    for word in arguments:
        words += word.split("=", 1) if word.startswith("--") else [word]
    return {flag: value for flag, value in pairwise([*words, ""]) if flag.startswith("--")}


async def _read_config_text(
    client: Client, namespace: str, pod: Body, container: Body, path: str | None
) -> str:
    if not path:
        return _DEFAULT_CONFIG
    directory, _, key = path.rpartition("/")
    mounts = {m["name"] for m in container.get("volumeMounts", ()) if m["mountPath"].rstrip("/") == directory}
    names = [get_nested(v, "configMap", "name") for v in pod.get("volumes", ()) if v["name"] in mounts]
    if not names or not names[0]:
        raise ApiError(f"{path} does not come from a ConfigMap")
    config = await client.get(f"/api/v1/namespaces/{segment(namespace)}/configmaps/{segment(names[0])}")
    return get_nested(config, "data", key) or ""
