"""Loads and checks a configuration."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scheduler.config import strict
from scheduler.config.documents import parse_documents, read_file
from scheduler.config.errors import ConfigError, quoted
from scheduler.config.extenders import build_extenders
from scheduler.config.profiles import build_profile, check_scheduler_name, is_object_name
from scheduler.config.registry import Registry
from scheduler.config.schema import API_VERSION, Configuration, ProfileSpec
from scheduler.engine.queue.scheduling_queue import Backoff
from scheduler.framework.profile import Profile

DEFAULT_NAME = "berth"
DEFAULT_SCHEDULER = "default-scheduler"
# On a SchedulerProfile: the release that serves it.
RELEASE_LABEL = "berth.dev/release"
MAX_CONFIG_BYTES = 4 * 2**20
KIND = "KubeSchedulerConfiguration"


@dataclass(frozen=True, slots=True)
class Config:
    document: Configuration
    profiles: tuple[Profile, ...]
    backoff: Backoff
    registry: Registry

    @property
    def warnings(self) -> list[str]:
        return [warning for profile in self.profiles for warning in profile.warnings]


def load_config(
    path: str | Path | None = None, *, scheduler_name: str | None = None, registry: Registry | None = None
) -> Config:
    """With no file, the defaults. Raises ConfigError, naming the file."""
    if scheduler_name is not None:
        check_scheduler_name(scheduler_name, "--scheduler-name")
    if path is None:
        return build_config({"apiVersion": API_VERSION, "kind": KIND}, scheduler_name, registry)
    try:
        return parse_config(read_file(Path(path), MAX_CONFIG_BYTES), scheduler_name, registry)
    except ConfigError as error:
        raise ConfigError(str(path), str(error)) from None


def parse_config(data: bytes, scheduler_name: str | None = None, registry: Registry | None = None) -> Config:
    return build_config(only_document(data), scheduler_name, registry)


def only_document(data: bytes, repeats: list[str] | None = None) -> Any:
    documents = list(parse_documents(data, repeats))
    if len(documents) != 1:
        raise ConfigError("", f"must hold one configuration, and holds {len(documents)} documents")
    return documents[0]


def build_config(
    document: Any, scheduler_name: str | None = None, registry: Registry | None = None
) -> Config:
    """`scheduler_name` names a lone profile that has no name of its own."""
    if isinstance(document, dict) and document.get("kind") == "Policy":
        raise ConfigError(
            "kind", f"Policy files are retired; docs/classic-policies.md shows the {KIND} to write"
        )
    if isinstance(document, dict) and document.get("kind", KIND) != KIND:
        raise ConfigError("kind", f"is {quoted(document['kind'])}, and must be {KIND}")
    config = strict.convert(document, Configuration, "")
    if config.pod_max_backoff_seconds < config.pod_initial_backoff_seconds:
        raise ConfigError("podMaxBackoffSeconds", "must not be less than podInitialBackoffSeconds")
    registry = (registry or Registry()).with_extenders(build_extenders(config.extenders))
    specs = config.profiles or (ProfileSpec(),)
    profiles: dict[str, Profile] = {}
    for i, spec in enumerate(specs):
        path, name = f"profiles[{i}]", spec.scheduler_name
        if name is None:
            if len(specs) > 1:
                raise ConfigError(f"{path}.schedulerName", "is required when there are several profiles")
            name = scheduler_name or DEFAULT_NAME
        if name in profiles:
            raise ConfigError(f"{path}.schedulerName", f"{quoted(name)} is used twice")
        profiles[name] = build_profile(spec, name, registry, path)
        check_queue_sort(profiles[name], next(iter(profiles.values())), path)
    if scheduler_name is not None and scheduler_name not in profiles:
        raise ConfigError(
            "profiles", f"none is named {quoted(scheduler_name)}, which --scheduler-name asks for"
        )
    backoff = Backoff(config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds)
    sharing = next(filter(None, (profile.sharing for profile in profiles.values())), None)
    return Config(config, tuple(profiles.values()), backoff, registry.with_sharing(sharing))


def lease_name(scheduler_names: list[str]) -> str:
    """Schedulers of different names must not wait for each other, even if only the case differs."""
    if DEFAULT_NAME in scheduler_names:
        return DEFAULT_NAME
    first = min(scheduler_names)
    name = f"{DEFAULT_NAME}-{first}"[:253]
    return (
        name if is_object_name(name) else f"{DEFAULT_NAME}-{hashlib.sha256(first.encode()).hexdigest()[:10]}"
    )


def check_queue_sort(profile: Profile, first: Profile, path: str) -> None:
    if profile.queue_sort.name != first.queue_sort.name and not (profile.skipped or first.skipped):
        raise ConfigError(
            f"{path}.plugins.queueSort", f"must be {first.queue_sort.name}: profiles share one queue"
        )
