"""The plugins that a profile may name, and those that it gets by default."""

import copy
import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from scheduler.config import strict
from scheduler.config.absent_plugins import why_absent
from scheduler.config.errors import ConfigError, quoted
from scheduler.config.schema import API_VERSION, PluginRef
from scheduler.framework.extender import Extender
from scheduler.framework.interface import Fault
from scheduler.framework.quota import Sharing
from scheduler.framework.spec import ArgumentError, Plugin
from scheduler.plugins.core.node_pool import NodePool
from scheduler.plugins.core.node_resources_fit import NodeResourcesFit
from scheduler.plugins.families import BUILT_IN

# In upstream's order, with upstream's weights. The last is Berth's addition.
_DEFAULTS = {
    "SchedulingGates": 0,
    "PrioritySort": 0,
    "NodeUnschedulable": 0,
    "NodeName": 0,
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "NodePorts": 0,
    "NodeResourcesFit": 1,
    "VolumeRestrictions": 0,
    "NodeVolumeLimits": 0,
    "VolumeBinding": 0,
    "VolumeZone": 0,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "DynamicResources": 2,
    "DefaultPreemption": 0,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
    "DefaultBinder": 0,
    "NodeDeclaredFeatures": 0,
    "Coscheduling": 0,
}
DEFAULT_PLUGINS = tuple(PluginRef(name=name, weight=weight) for name, weight in _DEFAULTS.items())


class Registry:
    """The plugins, and what else all profiles have in common."""

    extenders: tuple[Extender, ...] = ()
    # That of the configuration file. SchedulerProfiles get it too, or picking one would escape the quotas.
    sharing: Sharing | None = None
    # Plugins that are known to exist elsewhere. A profile that enables one is built without it.
    skippable: frozenset[str] = frozenset()

    def __init__(self, extra: Iterable[type[Plugin]] = (), *, node_pool: str | None = None) -> None:
        self.pool_label = node_pool
        self.node_pool = None if node_pool is None else _node_pool(node_pool)
        self._classes = dict(BUILT_IN)
        for cls in extra:
            if cls.spec.name in self._classes:
                raise ConfigError("", f"two plugins are named {quoted(cls.spec.name)}")
            self._classes[cls.spec.name] = cls

    def with_extenders(self, extenders: tuple[Extender, ...]) -> Registry:
        registry = copy.copy(self)
        registry.extenders = extenders
        return registry

    def with_sharing(self, sharing: Sharing | None) -> Registry:
        registry = copy.copy(self)
        registry.sharing = sharing
        return registry

    def skipping(self, names: Iterable[str]) -> Registry:
        registry = copy.copy(self)
        registry.skippable = frozenset(name for name in names if name not in self)
        return registry

    def why_absent(self, name: str) -> str:
        return why_absent(name, self._classes)

    def __contains__(self, name: str) -> bool:
        return name in self._classes

    def build(self, name: str, args: dict[Any, Any], path: str) -> Plugin:
        """`path` is that of the args."""
        cls = self._classes[name]
        args = {} if cls.spec.ignores_args else dict(args)
        for key, expected in (("apiVersion", API_VERSION), ("kind", f"{name}Args")):
            if args.pop(key, None) not in (None, expected):
                raise ConfigError(f"{path}.{key}", f"must be {expected}")
        managed = tuple(r for e in self.extenders for r in e.ignored_resources)
        try:
            # A user's Args may run code of its own.
            parsed = strict.convert(args, cls.spec.args, path)
            if cls is NodeResourcesFit and managed:
                parsed = replace(parsed, ignored_resources=managed)
            return cls(parsed)
        except ConfigError:
            raise
        except ArgumentError as error:
            raise ConfigError(f"{path}.{error.path}", error.problem) from None
        except (Exception, SystemExit) as error:
            cause = error if isinstance(error, Fault) else f"{type(error).__name__}: {error}"
            raise ConfigError(path, f"plugin {name} failed to start: {cause}") from error


def _node_pool(text: str) -> NodePool:
    label = re.fullmatch(r"((?:[a-z0-9.-]+/)?[A-Za-z0-9][\w.-]*)=([\w.-]{0,63})", text, re.ASCII)
    if label is None:
        raise ConfigError("--node-pool", f"{quoted(text)} is not a label such as example.com/pool=batch")
    return NodePool(*label.groups())
