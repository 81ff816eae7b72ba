"""Berth's releases, parsed from the ConfigMaps that a read of a cluster creates for them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from scheduler.config.errors import ConfigError
from scheduler.config.load import DEFAULT_NAME, lease_name, only_document
from scheduler.manifests.manifest import RELEASE_MARK, Manifest, get_nested


@dataclass(frozen=True, slots=True)
class Release:
    """The settings that are available without building the release's profiles, which may fail."""

    name: str
    namespace: str
    # Its configuration file, and the flags that affect decisions.
    settings: dict[str, str]
    # None if the file is not known or cannot be parsed.
    document: dict[str, Any] | None

    @property
    def source(self) -> str:
        return f"release {self.name} in namespace {self.namespace}"

    @property
    def pool(self) -> str | None:
        return self.settings.get("nodePool")

    @property
    def specs(self) -> list[Any]:
        profiles = get_nested(self.document, "profiles")
        return profiles if isinstance(profiles, list) and profiles else [{}]

    @property
    def scheduler_names(self) -> list[str]:
        """Without a configuration file this is the release's name, which is the chart's default."""
        lone = self.settings.get("schedulerName") or (self.name if self.document is None else DEFAULT_NAME)
        return list(dict.fromkeys(str(get_nested(spec, "schedulerName") or lone) for spec in self.specs))

    @property
    def lease(self) -> str:
        """The Lease's "namespace/name". Empty without leader election or a configuration file."""
        election = get_nested(self.document, "leaderElection")
        elects = self.settings.get("leaderElect", str(get_nested(election, "leaderElect")))
        if self.document is None or elects.lower() in ("false", "f", "0"):
            return ""
        namespace = self.settings.get("leaseNamespace") or get_nested(election, "resourceNamespace")
        name = self.settings.get("leaseName") or get_nested(election, "resourceName")
        return f"{namespace or self.namespace}/{name or lease_name(self.scheduler_names)}"


def find_releases(config_maps: Iterable[Manifest]) -> Iterator[Release]:
    for manifest in config_maps:
        name, data = manifest.get_field("metadata", "labels", RELEASE_MARK), manifest.get_field("data")
        if isinstance(name, str) and isinstance(data, dict):
            settings = {key: str(value) for key, value in data.items()}
            yield Release(
                name, manifest.namespace, settings, _parse_document(settings.get("config.yaml", ""))
            )


def _parse_document(text: str) -> dict[str, Any] | None:
    try:
        document = only_document(text.encode(), [])
    except ConfigError:
        return None
    return document if isinstance(document, dict) else None
