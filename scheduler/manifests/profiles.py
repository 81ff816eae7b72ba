"""Resolves each scheduler name to a profile, and records the profile's source."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from scheduler.config import strict
from scheduler.config.documents import read_file
from scheduler.config.errors import ConfigError, quoted, suggestion, unknown_field
from scheduler.config.load import (
    DEFAULT_NAME,
    MAX_CONFIG_BYTES,
    RELEASE_LABEL,
    Config,
    build_config,
    load_config,
    only_document,
)
from scheduler.config.profiles import build_profile, check_name
from scheduler.config.registry import Registry
from scheduler.config.schema import ProfileSpec
from scheduler.framework.filtering import FilterStep
from scheduler.framework.profile import Profile
from scheduler.framework.spec import Plugin
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.kinds import SCHEDULER_PROFILE
from scheduler.manifests.manifest import Body, Manifest, get_nested, get_nested_list
from scheduler.manifests.schema.checks import validate_body
from scheduler.manifests.sources.files import ManifestReader
from scheduler.manifests.sources.releases import Release

# From the value of --node-pool.
RegistryFactory = Callable[[str | None], Registry]


class ProfileReference(msgspec.Struct, frozen=True, rename="camel"):
    scheduler_name: str
    profile: str
    source: str


@dataclass(frozen=True, slots=True)
class _ProfileEntry:
    profile: Profile
    source: str
    # As KEY=VALUE.
    pool: str | None = None
    # Why the default plugins replace the profile's own, if they do.
    problem: str = ""


class Profiles:
    def __init__(self, known: dict[str, _ProfileEntry], fallback: _ProfileEntry) -> None:
        self._known = known
        self._fallback = fallback
        # Whose pools go to the profiles that have none.
        self._baseline: Profiles | None = None
        # One profile schedules every pod, regardless of its schedulerName.
        self.is_forced = False
        # The KEY=VALUE of every release's pool.
        self.node_pools: list[str] = []
        # The names of the plugins that any profile has, whether or not a pod uses it.
        self.enabled: set[str] = {
            name for each in (*known.values(), fallback) for name in _get_plugin_names(each.profile)
        }
        self.used: dict[str, ProfileReference] = {}
        self.notes: list[str] = []

    def _get_entry(self, scheduler_name: str) -> _ProfileEntry:
        known = self._known.get(scheduler_name, self._fallback)
        if self._baseline and not known.pool and (pool := self._baseline._get_entry(scheduler_name).pool):
            return _apply_node_pool(known, pool)
        return known

    def use_profile(self, scheduler_name: str) -> Profile:
        known = self._get_entry(scheduler_name)
        self.used[scheduler_name] = ProfileReference(scheduler_name, known.profile.name, known.source)
        notes = [f"In {known.source}, {warning}" for warning in known.profile.warnings]
        if known.profile.extenders:
            notes.append(
                f"Profile {known.profile.name} has extenders. They were not called, and may decide otherwise."
            )
        self.notes += [note for note in notes if note not in self.notes]
        return replace(known.profile, name=scheduler_name, extenders=())

    def list_skipped_plugins(self, scheduler_names: Iterable[str] | None = None) -> list[str]:
        """Return a warning for the plugins missing from these names' profiles, or from any profile."""
        chosen = (
            (*self._known.values(), self._fallback)
            if scheduler_names is None
            else map(self._get_entry, scheduler_names)
        )
        return list(dict.fromkeys(filter(None, map(_describe_skipped, chosen))))

    def ignores_gangs(self, scheduler_name: str) -> bool:
        """Whether the profile lacks gang scheduling. False if a skipped plugin may provide it."""
        profile = self._get_entry(scheduler_name).profile
        return profile.grouping is None and not (profile.skipped or profile.permits)

    def copy_with_pools(self, baseline: Profiles) -> Profiles:
        """Return these profiles with `baseline`'s node pools, which are flags and not configuration."""
        self._baseline = baseline
        return self

    def is_known(self, scheduler_name: str) -> bool:
        """False for a name that only the fallback serves, such as another scheduler's."""
        return scheduler_name in self._known

    def enforces_quotas(self, scheduler_name: str) -> bool:
        return self._known.get(scheduler_name, self._fallback).profile.sharing is not None

    def find_quota_profile(self) -> Profile | None:
        """Return a profile that enforces quotas, whether or not any pod uses it."""
        profiles = (each.profile for each in (*self._known.values(), self._fallback))
        return next((replace(each, extenders=()) for each in profiles if each.sharing is not None), None)

    def force_profile(self, name: str, flag: str) -> Profiles:
        """Return profiles that schedule every pod with the profile `name`."""
        if name not in self._known and name != self._fallback.profile.name:
            raise ConfigError(flag, f"no profile is named {quoted(name)}; {suggestion(name, self._known)}")
        only = Profiles({}, self._known.get(name, self._fallback))
        only.is_forced = True
        only.node_pools = self.node_pools
        return only


def _get_plugin_names(profile: Profile) -> set[str]:
    plugins: list[Plugin] = [step.plugin for step in profile.filters]
    plugins += (step.plugin for step in profile.scores)
    plugins += (profile.queue_sort, *profile.pre_enqueue, *profile.post_filters, *profile.reserves)
    plugins += (*profile.permits, *profile.pre_binds, *profile.binds, *profile.post_binds)
    return {plugin.name for plugin in plugins}


def _apply_node_pool(known: _ProfileEntry, pool: str) -> _ProfileEntry:
    plugin = Registry(node_pool=pool).node_pool
    assert plugin is not None
    profile = replace(known.profile, adapt=plugin.adapt, filters=(FilterStep(plugin), *known.profile.filters))
    return replace(known, profile=profile, source=f"{known.source}, node pool {pool}", pool=pool)


def _describe_skipped(known: _ProfileEntry) -> str:
    if known.problem or not (names := known.profile.skipped):
        return known.problem
    what = f"Plugin {names[0]} is" if len(names) == 1 else f"Plugins {', '.join(names)} are"
    return (
        f"{what} skipped, so profile {known.profile.name} may decide otherwise in the cluster. "
        "Berth runs no code from a cluster; pass your own copy with --plugin."
    )


def load_profiles_from_file(path: str, registry: Registry) -> Profiles:
    """Load a KubeSchedulerConfiguration or SchedulerProfile. Its first profile is the fallback."""
    reader = ManifestReader()
    try:
        data = read_file(Path(path), MAX_CONFIG_BYTES)
        if get_nested(only_document(data, []), "kind") != SCHEDULER_PROFILE.name:
            return make_profiles_from_config(_load_config(data, None, registry), path)
        reader.parse_data(data, path)
        if not reader.manifests:
            raise ConfigError("apiVersion", f"must be {SCHEDULER_PROFILE.api_version}")
    except ConfigError as error:
        raise ConfigError(path, str(error)) from None
    (manifest,) = reader.manifests
    spec = make_stored_profile(manifest, DEFAULT_NAME)["spec"] or {}
    with manifest.wrap_errors():
        parsed = strict.convert(spec, ProfileSpec, "spec")
        profile = build_profile(parsed, parsed.scheduler_name or manifest.name, registry, "spec")
    known = _ProfileEntry(profile, path, registry.pool_label)
    profiles = Profiles({known.profile.name: known}, known)
    profiles.notes += reader.get_notes()
    return profiles


def make_profiles_from_config(config: Config, source: str) -> Profiles:
    known = {
        profile.name: _ProfileEntry(profile, source, config.registry.pool_label)
        for profile in config.profiles
    }
    return Profiles(known, known[config.profiles[0].name])


def _load_config(data: bytes, scheduler_name: str | None, registry: Registry) -> Config:
    document = only_document(data)
    # Extenders are not called, and their certificates are files in Berth's own pod.
    for extender in get_nested_list(document, "extenders"):
        if isinstance(extender, dict):
            extender.pop("tlsConfig", None)
    return build_config(document, scheduler_name, registry)


def load_profiles_from_snapshot(
    snapshot: ClusterSnapshot, registry: RegistryFactory, node_pool: str | None
) -> Profiles:
    """Load the profiles of the input's releases and SchedulerProfiles. The defaults are the fallback."""
    defaults = load_config(registry=registry(node_pool))
    custom = list(snapshot.manifests[SCHEDULER_PROFILE].values())
    known: dict[str, _ProfileEntry] = {}
    pools = [node_pool]
    for release in snapshot.releases:
        own = [each for each in custom if get_release_name(each) == release.name]
        custom = [each for each in custom if get_release_name(each) != release.name]
        try:
            plugins = registry(node_pool or release.pool)
        except ConfigError as error:
            snapshot.add_note_once(f"The node pool of {release.source} cannot be used: {error}")
            plugins = registry(None)
        pools.append(plugins.pool_label)
        known |= _load_release_profiles(release, own, plugins, snapshot)
    # The remaining profiles' release is not in the input, as when Berth runs outside the cluster.
    for name in dict.fromkeys(map(get_release_name, custom)):
        own = [each for each in custom if get_release_name(each) == name]
        config = load_config(
            registry=registry(node_pool).skipping(_list_enabled_plugins(map(get_accepted_spec, own)))
        )
        known = _resolve_profiles(own, config, name, True, snapshot) | known
    profiles = Profiles(
        known, _ProfileEntry(replace(defaults.profiles[0], name="default"), "built in", node_pool)
    )
    profiles.node_pools = list(dict.fromkeys(filter(None, pools)))
    return profiles


def _load_release_profiles(
    release: Release, own: list[Manifest], registry: Registry, snapshot: ClusterSnapshot
) -> dict[str, _ProfileEntry]:
    # Only what the release has accepted is known to exist. Any other unknown name is a mistake.
    registry = registry.skipping(_list_enabled_plugins([*release.specs, *map(get_accepted_spec, own)]))
    pool, settings = registry.pool_label, release.settings
    source = release.source + (f", node pool {pool}" if pool else "")
    try:
        if "config.yaml" not in settings:
            raise ConfigError("", "it could not be read")
        config = _load_config(settings["config.yaml"].encode(), settings.get("schedulerName"), registry)
        known = {profile.name: _ProfileEntry(profile, source, pool) for profile in config.profiles}
    except ConfigError as error:
        config = load_config(registry=registry)
        problem = (
            f"The default plugins stand in, since the configuration of {release.source} "
            f"cannot be used here: {error}"
        )
        known = {
            name: _ProfileEntry(replace(config.profiles[0], name=name), source, pool, problem)
            for name in release.scheduler_names
        }
    return known | _resolve_profiles(own, config, release.name, "allowDefaultScheduler" in settings, snapshot)


def _list_enabled_plugins(specs: Iterable[Any]) -> Iterator[str]:
    """Yield the names of the plugins that the unvalidated `specs` enable."""
    for spec in specs:
        points = get_nested(spec, "plugins")
        if isinstance(points, dict):
            for point in points.values():
                yield from (str(get_nested(each, "name")) for each in get_nested_list(point, "enabled"))


def get_accepted_spec(manifest: Manifest) -> Body | None:
    """Return the last spec of a SchedulerProfile that its release accepted."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(str(manifest.get_field("status", "acceptedSpec")), type=Body)
    return None


def get_release_name(manifest: Manifest) -> str:
    return str(manifest.get_field("metadata", "labels", RELEASE_LABEL) or DEFAULT_NAME)


def _resolve_profiles(
    manifests: Iterable[Manifest],
    config: Config,
    release: str,
    allow_default: bool,
    snapshot: ClusterSnapshot,
) -> dict[str, _ProfileEntry]:
    by_name = {manifest.name: manifest for manifest in manifests}
    if not by_name:
        return {}
    # It brings in the Kubernetes client, which is slow to import.
    from scheduler.controller.profiles import ProfileSet

    objects = [make_stored_profile(manifest, release) for manifest in by_name.values()]
    profiles, updated = ProfileSet(config, release, allow_default).resolve(objects)
    known = {}
    for obj in updated:
        manifest = by_name[obj["metadata"]["name"]]
        status = obj["status"]
        if (accepted := status["conditions"][0])["status"] != "True":
            if not manifest.stored:
                raise manifest.make_error(accepted["message"])
            snapshot.notes.append(f"{manifest.title} is not accepted here: {accepted['message']}")
        if name := status.get("schedulerName"):
            known[name] = _ProfileEntry(profiles[name], manifest.title, config.registry.pool_label)
    return known


def make_stored_profile(manifest: Manifest, release: str) -> Body:
    """Return the SchedulerProfile without conditions, so that the controller's code sets them."""
    body = manifest.copy_body()
    fields = ("apiVersion", "kind", "metadata", "spec", "status")
    if unknown := min(body.keys() - fields, default=None):
        raise manifest.make_error(unknown_field(unknown, fields))
    if not manifest.stored:
        validate_body(manifest)
        with manifest.wrap_errors():
            check_name(manifest.name, "metadata.name")
    if not isinstance(body.get("spec") or {}, dict):
        raise manifest.make_error("spec: must be a mapping")
    created = str(get_nested(body, "metadata", "creationTimestamp") or "9")
    metadata = {"name": manifest.name, "uid": manifest.name, "generation": 1, "creationTimestamp": created}
    return {
        "metadata": metadata | {"labels": {RELEASE_LABEL: release}},
        "spec": body.get("spec"),
        "status": {"acceptedSpec": str(get_nested(body, "status", "acceptedSpec") or "")},
    }
