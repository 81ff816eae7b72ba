"""Builds a Profile from its spec, by upstream's rules for enabling, disabling, ordering and weighting."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler.config.errors import ConfigError, quoted
from scheduler.config.registry import DEFAULT_PLUGINS, Registry
from scheduler.config.schema import GROUP_POINTS, PluginRef, PluginSet, ProfileSpec
from scheduler.framework.filtering import FilterStep
from scheduler.framework.interface import Grouping, Supplier
from scheduler.framework.profile import POINTS, Profile
from scheduler.framework.quota import Sharing
from scheduler.framework.scoring import ScoreStep
from scheduler.framework.spec import Plugin
from scheduler.model.selectors import key_problem

_ALL = "*"
_PREEMPTION = "DefaultPreemption"
_MAX_WARNINGS = 20
_SUBDOMAIN = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


def is_object_name(name: str) -> bool:
    return bool(_SUBDOMAIN.fullmatch(name))


def check_name(name: str, path: str) -> None:
    if not is_object_name(name):
        raise ConfigError(path, f"{quoted(name)} must be lower-case letters, digits, '-' and '.'")


def check_scheduler_name(name: str, path: str) -> None:
    """A pod's schedulerName is free text."""
    if not name:
        raise ConfigError(path, "must not be empty")
    if not name.isprintable():
        raise ConfigError(path, f"{quoted(name)} has a character that cannot be printed")


def build_profile(spec: ProfileSpec, name: str, registry: Registry, path: str) -> Profile:
    """Raises ConfigError. `path` is that of the spec."""
    check_scheduler_name(name, f"{path}.schedulerName")
    sets = _plugin_sets(spec)
    skipped = {ref.name for each in sets.values() for ref in each.enabled} & registry.skippable
    for point, plugin_set in sets.items():
        _check_names(plugin_set, registry, f"{path}.plugins.{point}")
        sets[point] = replace(
            plugin_set, enabled=tuple(r for r in plugin_set.enabled if r.name not in skipped)
        )
    for point in GROUP_POINTS:
        del sets[point]
    everywhere = _multi_point(sets.pop("multiPoint"))
    plugins = _instances(
        spec, [*everywhere, *(ref for s in sets.values() for ref in s.enabled)], registry, path
    )

    at: dict[str, list[Any]] = {}
    for point, plugin_set in sets.items():
        for i, ref in enumerate(plugin_set.enabled):
            if not _extends(plugins[ref.name], point):
                raise ConfigError(
                    f"{path}.plugins.{point}.enabled[{i}]", f"{ref.name} is not a {point} plugin"
                )
        capable = [ref.name for ref in everywhere if _extends(plugins[ref.name], point)]
        enabled = [plugins[name] for name in _order(plugin_set, capable)]
        at[point] = [plugin for plugin in enabled if isinstance(plugin, POINTS[point])]
        if point == "preFilter":
            at["grouping"] = [plugin for plugin in enabled if isinstance(plugin, Grouping)]
        if point == "postFilter" and any(isinstance(plugin, Sharing) for plugin in enabled):
            # Configurations from scheduler-plugins turn DefaultPreemption off in favour of the quota plugin.
            preemption = plugins.get(_PREEMPTION) or registry.build(_PREEMPTION, {}, path)
            at[point] = list(dict.fromkeys((*at[point], preemption)))
    sharing = _sharing(at["preFilter"], spec, registry)
    for point in ("preFilter", "filter", "reserve"):
        at[point] = [plugin for plugin in at[point] if not isinstance(plugin, Sharing)]
    if sharing is not None:
        at["filter"].insert(0, sharing)
        at["reserve"].insert(0, sharing)
    if skipped:
        # A skipped plugin may have been the only one at a point that needs one.
        at["queueSort"] = at["queueSort"] or [registry.build("PrioritySort", {}, path)]
        at["bind"] = at["bind"] or [registry.build("DefaultBinder", {}, path)]
    if len(at["queueSort"]) > 1:
        at["queueSort"] = [plugin for plugin in at["queueSort"] if not plugin.spec.sorts_only_alone]
    if len(at["queueSort"]) != 1:
        raise ConfigError(
            f"{path}.plugins.queueSort", f"needs exactly one plugin, and has {len(at['queueSort'])}"
        )
    if not at["bind"]:
        raise ConfigError(f"{path}.plugins.bind", "needs at least one plugin")

    weights = {
        ref.name: ref.weight or plugins[ref.name].spec.weight for ref in (*everywhere, *sets["score"].enabled)
    }
    suppliers = (plugin for plugin in at["filter"] if isinstance(plugin, Supplier))
    only_pre = [p for p in at["preFilter"] if p not in at["filter"]]
    if pool := registry.node_pool:
        at["filter"].insert(0, pool)
    return Profile(
        name=name,
        adapt=pool.adapt if pool else None,
        queue_sort=at["queueSort"][0],
        pre_enqueue=tuple(at["preEnqueue"]),
        filters=(*map(FilterStep, at["filter"]), *(FilterStep(p, filters=False) for p in only_pre)),
        post_filters=tuple(at["postFilter"]),
        scores=tuple(ScoreStep(plugin, weights[plugin.name]) for plugin in at["score"]),
        reserves=tuple(at["reserve"]),
        permits=tuple(at["permit"]),
        pre_binds=tuple(at["preBind"]),
        binds=tuple(at["bind"]),
        post_binds=tuple(at["postBind"]),
        grouping=next(iter(at["grouping"]), None),
        supplier=next((p for p in suppliers if p in at["reserve"] and p in at["preBind"]), None),
        sharing=sharing,
        extenders=registry.extenders,
        warnings=tuple(islice(_warnings(spec, name, registry, path), _MAX_WARNINGS)),
        skipped=tuple(sorted(skipped)),
    )


def _sharing(pre_filters: list[Plugin], spec: ProfileSpec, registry: Registry) -> Sharing | None:
    """The profile's own, or else that of the configuration file, unless the profile disables it by name."""
    own = next((plugin for plugin in pre_filters if isinstance(plugin, Sharing)), None)
    disabled = {ref.name for ref in (*spec.plugins.multi_point.disabled, *spec.plugins.pre_filter.disabled)}
    return own or (registry.sharing if registry.sharing and registry.sharing.name not in disabled else None)


def _warnings(spec: ProfileSpec, name: str, registry: Registry, path: str) -> Iterator[str]:
    """kube-scheduler loads all of these without a word."""
    if key_problem(name):
        yield (
            f"{path}.schedulerName: the API server refuses Events from {quoted(name)}; "
            "use up to 63 letters, digits, '-', '_' and '.'"
        )
    for point, plugin_set in _plugin_sets(spec).items():
        for i, ref in enumerate(plugin_set.disabled):
            if ref.name != _ALL and _is_unknown(ref.name, registry):
                yield f"{path}.plugins.{point}.disabled[{i}] has no effect: {registry.why_absent(ref.name)}"
    for i, config in enumerate(spec.plugin_config):
        if _is_unknown(config.name, registry):
            yield f"{path}.pluginConfig[{i}] has no effect: {registry.why_absent(config.name)}"


def _is_unknown(name: str, registry: Registry) -> bool:
    return name not in registry and name not in registry.skippable


def _plugin_sets(spec: ProfileSpec) -> dict[str, PluginSet]:
    fields = msgspec.structs.fields(spec.plugins)
    return {field.encode_name: getattr(spec.plugins, field.name) for field in fields}


def _extends(plugin: Plugin, point: str) -> bool:
    return point in plugin.spec.idle_at or isinstance(plugin, POINTS[point])


def _check_names(plugin_set: PluginSet, registry: Registry, path: str) -> None:
    seen = set()
    for i, ref in enumerate(plugin_set.enabled):
        if _is_unknown(ref.name, registry):
            raise ConfigError(f"{path}.enabled[{i}].name", registry.why_absent(ref.name))
        if ref.name in seen:
            raise ConfigError(f"{path}.enabled[{i}].name", f"{ref.name} is listed twice")
        seen.add(ref.name)


def _multi_point(plugin_set: PluginSet) -> list[PluginRef]:
    """A default that is listed again keeps its place and takes the new weight."""
    disabled = {ref.name for ref in plugin_set.disabled}
    refs = {} if _ALL in disabled else {ref.name: ref for ref in DEFAULT_PLUGINS if ref.name not in disabled}
    return list((refs | {ref.name: ref for ref in plugin_set.enabled}).values())


def _order(plugin_set: PluginSet, from_multi_point: list[str]) -> list[str]:
    """Plugins named both here and in multiPoint, then the rest of multiPoint, then those named only here."""
    here = [ref.name for ref in plugin_set.enabled]
    disabled = {ref.name for ref in plugin_set.disabled}
    inherited = [] if _ALL in disabled else [name for name in from_multi_point if name not in disabled]
    return list(dict.fromkeys([*(name for name in here if name in inherited), *inherited, *here]))


def _instances(
    spec: ProfileSpec, enabled: list[PluginRef], registry: Registry, path: str
) -> dict[str, Plugin]:
    """Plugins with a pluginConfig entry are built even if disabled, so that their args are checked."""
    plugins = {}
    seen = set()
    for i, config in enumerate(spec.plugin_config):
        at = f"{path}.pluginConfig[{i}]"
        if config.name in seen:
            raise ConfigError(f"{at}.name", f"{config.name} is configured twice")
        seen.add(config.name)
        if config.name in registry:
            plugins[config.name] = registry.build(config.name, config.args, f"{at}.args")
    for ref in enabled:
        if ref.name not in plugins:
            plugins[ref.name] = registry.build(ref.name, {}, f"{path}.pluginConfig[{ref.name}].args")
    return plugins
