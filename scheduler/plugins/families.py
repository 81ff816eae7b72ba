"""The list of plugin families, and all the kinds that they and the cache read."""

from scheduler.model.kind import Kind
from scheduler.model.kinds import CORE_KINDS
from scheduler.plugins import classic, core, devices, gangs, load, packing, quota, storage

FAMILIES = (
    classic.FAMILY,
    core.FAMILY,
    devices.FAMILY,
    gangs.FAMILY,
    load.FAMILY,
    packing.FAMILY,
    quota.FAMILY,
    storage.FAMILY,
)

BUILT_IN = {plugin.spec.name: plugin for family in FAMILIES for plugin in family.plugins}
STORED = (*CORE_KINDS, *(kind for family in FAMILIES for kind in family.kinds))
KINDS = tuple(kind for kind in STORED if isinstance(kind, Kind))
