"""What to say of a plugin name that Berth does not have."""

from collections.abc import Iterable

from scheduler.config.classic_names import SUCCESSOR_OF
from scheduler.config.errors import closest, quoted

_GO_PLUGINS = {
    "scheduler-plugins": (
        "CrossNodePreemption NetworkOverhead NodeResourcesAllocatable "
        "NodeResourceTopologyMatch Peaks PodState PreemptionToleration QOSSort SySched TopologicalSort"
    ),
    "Koordinator": (
        "DefaultPreBind DeviceShare ElasticQuota LoadAwareScheduling NodeNUMAResource NodeResourcesFitPlus "
        "Reservation ScarceResourceAvoidance"
    ),
}
_PROJECT_OF = {name: project for project, names in _GO_PLUGINS.items() for name in names.split()}
# Unrelated plugins often share a word, so only a slip of the hand earns a suggestion.
_ALIKE = 0.85


def why_absent(name: str, present: Iterable[str]) -> str:
    if name in SUCCESSOR_OF:
        return f"{name} is an old name; its place is taken by {SUCCESSOR_OF[name]}"
    if name in _PROJECT_OF:
        return f"{name} is a Go plugin of {_PROJECT_OF[name]}, which Berth does not have"
    if meant := closest(name, present, _ALIKE):
        return f"unknown plugin {quoted(name)}; did you mean {meant!r}?"
    return f"unknown plugin {quoted(name)}; Go plugins do not load, and one in Python needs --plugin"
