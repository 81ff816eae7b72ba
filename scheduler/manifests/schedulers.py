"""The schedulers that the cluster's objects show, and whether each has a leader.

A scheduler need leave no object, and a user may not be allowed to read Leases. So absence proves little here.
"""

import math
from typing import Literal, NamedTuple

import msgspec

from scheduler.config.load import DEFAULT_NAME, DEFAULT_SCHEDULER
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.kinds import KUBE_SCHEDULER_LEASE, LEASE, SCHEDULER_PROFILE
from scheduler.manifests.manifest import Manifest, get_nested, get_renewal_write_time
from scheduler.manifests.profiles import Profiles, get_accepted_spec, get_release_name
from scheduler.manifests.sources.releases import Release
from scheduler.model.values import seconds

KUBE_SCHEDULER = "kube-scheduler"
# A Lease counts as lapsed only this long after its end: by the API server's clock, and by its holder's.
_SLACK_SECONDS = 3
_SKEW_SECONDS = 120
# Where a Berth that runs outside the cluster keeps its Lease.
_OUT_OF_CLUSTER_LEASE = f"kube-system/{DEFAULT_NAME}"


class Scheduler(msgspec.Struct, rename="camel"):
    # The schedulerNames that it serves. For one that is known only by its Lease, those that it seems to.
    names: list[str]
    source: str
    # "namespace/name", or empty.
    lease: str
    # Empty if there is none, or it is not known.
    leader: str
    state: Literal["leading", "noLeader", "unknown"]
    detail: str


class _LeaseSpec(msgspec.Struct, rename="camel"):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None


class LeaseTerm(NamedTuple):
    """A Lease's holder and times, in seconds since the epoch. An unknown time is infinite."""

    holder: str
    renewed: float
    expires: float


def list_schedulers(snapshot: ClusterSnapshot, profiles: Profiles) -> list[Scheduler]:
    """Return Berth's releases, kube-scheduler, and the holders of other scheduler-like Leases."""
    found = [_make_release_scheduler(snapshot, release) for release in snapshot.releases]
    taken = {each.lease for each in found}
    served = {name for each in found for name in each.names}
    if KUBE_SCHEDULER_LEASE not in taken:
        stock = _make_scheduler(snapshot, [DEFAULT_SCHEDULER], KUBE_SCHEDULER, KUBE_SCHEDULER_LEASE)
        if get_lease_term(snapshot, stock.lease):
            found.append(stock)
        elif DEFAULT_SCHEDULER not in served:
            detail = "its Lease is not to be seen, as on many managed clusters"
            found.append(Scheduler(stock.names, stock.source, "", "", "unknown", detail))
    in_use = {pod.scheduler_name for pod in snapshot.pods.values()}
    for key, manifest in sorted(snapshot.manifests[LEASE].items()):
        if key in taken or key == KUBE_SCHEDULER_LEASE or not manifest.stored:
            continue
        names = _infer_scheduler_names(manifest, in_use, profiles)
        if names or "scheduler" in manifest.name:
            other = _make_scheduler(snapshot, names, f"Lease {key}", key)
            # Nothing deletes the Lease of a scheduler that has been removed, or has moved.
            if other.state != "noLeader" or (in_use - served).intersection(names):
                found.append(other)
    return found


def get_lease_term(snapshot: ClusterSnapshot, key: str) -> LeaseTerm | None:
    """Return the term of the Lease `key`, or None if it is absent, not stored or malformed."""
    manifest = snapshot.manifests[LEASE].get(key)
    if manifest is None or not manifest.stored:
        return None
    try:
        body = manifest.copy_body()
        spec = msgspec.convert(body.get("spec") or {}, _LeaseSpec)
    except ValueError as error:
        snapshot.add_note_once(f"{manifest.title} cannot be read, and is left out: {error}")
        return None
    written = get_renewal_write_time(body)
    renewed = seconds(written or str(get_nested(body, "spec", "renewTime")), math.inf)
    length = min(spec.lease_duration_seconds or math.inf, 2**31)
    slack = _SLACK_SECONDS if written else _SKEW_SECONDS
    return LeaseTerm(spec.holder_identity or "", renewed, renewed + length + slack)


def _make_release_scheduler(snapshot: ClusterSnapshot, release: Release) -> Scheduler:
    names = release.scheduler_names
    for manifest in snapshot.manifests[SCHEDULER_PROFILE].values():
        if get_release_name(manifest) == release.name:
            # One that has not been accepted yet is still this release's to serve.
            spec = get_accepted_spec(manifest) if manifest.stored else None
            names.append(
                str(get_nested(spec or manifest.get_field("spec"), "schedulerName") or manifest.name)
            )
    names = list(dict.fromkeys(names))
    if release.lease:
        return _make_scheduler(snapshot, names, release.source, release.lease)
    detail = "its configuration cannot be read" if release.document is None else "it elects no leader"
    return Scheduler(names, release.source, "", "", "unknown", detail)


def _infer_scheduler_names(lease: Manifest, in_use: set[str], profiles: Profiles) -> list[str]:
    """Most schedulers name their Lease after their scheduler name."""
    bare = lease.name.removesuffix("-scheduler")
    names = {lease.name, bare, lease.name.removeprefix(f"{DEFAULT_NAME}-")}
    found = sorted(name for name in names if name in in_use or profiles.is_known(name))
    return found or ([DEFAULT_NAME] if lease.key == _OUT_OF_CLUSTER_LEASE else [])


def _make_scheduler(snapshot: ClusterSnapshot, names: list[str], source: str, key: str) -> Scheduler:
    term, now = get_lease_term(snapshot, key), snapshot.read_at
    if term is None:
        if key in snapshot.record.absent_leases:
            return Scheduler(names, source, key, "", "noLeader", f"Lease {key} does not exist")
        return Scheduler(names, source, key, "", "unknown", f"Lease {key} was not read")
    if not term.holder:
        return Scheduler(names, source, key, "", "noLeader", f"nobody holds Lease {key}")
    if now is None or term.renewed == math.inf:
        return Scheduler(names, source, key, "", "unknown", f"the age of Lease {key} is not known")
    detail = f"Lease {key} was last renewed {_format_duration(now - term.renewed)} ago"
    if now > term.expires:
        return Scheduler(names, source, key, "", "noLeader", detail)
    return Scheduler(names, source, key, term.holder, "leading", detail)


def _format_duration(length: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if length >= 2 * size:
            return f"{length // size:.0f}{unit}"
    return f"{max(length, 0):.0f}s"
