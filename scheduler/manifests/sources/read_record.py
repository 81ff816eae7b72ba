"""Metadata about one read of a cluster. It is stored as a ConfigMap, so that a snapshot keeps it."""

from collections.abc import Iterable

import msgspec

from scheduler.manifests.manifest import Manifest

# It marks that ConfigMap.
RECORD_MARK = "berth.dev/snapshot-of-cluster"
RECORD_KEY = "read.json"


class ReadRecord(msgspec.Struct, frozen=True, rename="camel"):
    """The defaults apply to files without a record, where a missing object proves nothing."""

    # Seconds since the epoch, by the API server's clock if it gave its time.
    read_at: float | None = None
    # Whether all of Berth's releases were read, and all Leases.
    has_releases: bool = False
    has_leases: bool = False
    # The keys of the schedulers' Leases that were looked for, and do not exist.
    absent_leases: tuple[str, ...] = ()
    # The resources that exist and could not be listed.
    denied: tuple[str, ...] = ()


def find_read_record(config_maps: Iterable[Manifest]) -> ReadRecord:
    """Raises ConfigError."""
    for manifest in config_maps:
        if manifest.get_field("metadata", "labels", RECORD_MARK):
            with manifest.wrap_errors():
                return msgspec.json.decode(str(manifest.get_field("data", RECORD_KEY)), type=ReadRecord)
    return ReadRecord()
