"""A profile: the plugins that serve one scheduler name, in the order in which they run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from random import Random

from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.framework.extender import Extender
from scheduler.framework.filtering import Attempt, FilterStep
from scheduler.framework.interface import (
    Bind,
    Filter,
    Grouping,
    Permit,
    PostBind,
    PreBind,
    PreEnqueue,
    PreFilter,
    PreScore,
    QueueSort,
    Reserve,
    Score,
    Stopwatch,
    Supplier,
    WarmUp,
)
from scheduler.framework.preemption import PostFilter
from scheduler.framework.quota import Sharing
from scheduler.framework.scoring import ScoreStep
from scheduler.framework.spec import Plugin
from scheduler.framework.topology import GangTopology
from scheduler.model.pod import PodInfo

# Each extension point, under its name in a configuration.
POINTS: dict[str, type[Plugin]] = {
    "preEnqueue": PreEnqueue,
    "queueSort": QueueSort,
    "preFilter": PreFilter,
    "filter": Filter,
    "postFilter": PostFilter,
    "preScore": PreScore,
    "score": Score,
    "reserve": Reserve,
    "permit": Permit,
    "preBind": PreBind,
    "bind": Bind,
    "postBind": PostBind,
}
# For attempts that choose no node.
_NO_TIES = Random(0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Profile:
    name: str
    queue_sort: QueueSort
    adapt: Callable[[PodInfo], PodInfo] | None = None
    pre_enqueue: tuple[PreEnqueue, ...] = ()
    filters: tuple[FilterStep, ...] = ()
    post_filters: tuple[PostFilter, ...] = ()
    scores: tuple[ScoreStep, ...] = ()
    reserves: tuple[Reserve, ...] = ()
    permits: tuple[Permit, ...] = ()
    pre_binds: tuple[PreBind, ...] = ()
    binds: tuple[Bind, ...] = ()
    post_binds: tuple[PostBind, ...] = ()
    grouping: Grouping | None = None
    supplier: Supplier | None = None
    sharing: Sharing | None = None
    extenders: tuple[Extender, ...] = ()
    # What its spec says to no effect, each with the field's path.
    warnings: tuple[str, ...] = ()
    # The plugins that it enables and lacks. Only the offline commands build such a profile.
    skipped: tuple[str, ...] = ()

    @cached_property
    def reads_names(self) -> bool:
        """Whether two pods that differ only in name can get different verdicts."""
        deciders = (*(step.plugin for step in self.filters), *self.post_filters, *self.reserves)
        return bool(self.extenders) or any(plugin.spec.reads_names for plugin in deciders)

    @cached_property
    def preempts(self) -> bool:
        return any(plugin.evicts for plugin in self.post_filters)

    @cached_property
    def _evicts_for_devices(self) -> bool:
        """A guarantee of devices is worth nothing unless borrowed ones can be taken back."""
        return any(
            plugin.evicts_for_devices or (plugin.evicts and self.sharing is not None)
            for plugin in self.post_filters
        )

    @cached_property
    def warm_ups(self) -> tuple[WarmUp, ...]:
        plugins = dict.fromkeys(step.plugin for steps in (self.filters, self.scores) for step in steps)
        return tuple(plugin for plugin in plugins if isinstance(plugin, WarmUp))

    @cached_property
    def post_filter_warm_ups(self) -> tuple[WarmUp, ...]:
        return tuple(plugin for plugin in self.post_filters if isinstance(plugin, WarmUp))

    @cached_property
    def _filters_of_members(self) -> tuple[FilterStep, ...]:
        return (FilterStep(GangTopology(self.grouping)), *self.filters) if self.grouping else self.filters

    def attempt(
        self, pod: PodInfo, cluster: Cluster, random: Random, watch: Stopwatch | None = None
    ) -> Attempt:
        """Raises PluginError."""
        if self.adapt or pod.devices is not None:
            pod = self.as_seen(pod, cluster)
        filters = self.filters if pod.gang is None else self._filters_of_members
        return Attempt(pod, filters, cluster, random, watch, self.grouping)

    def as_seen(self, pod: PodInfo, cluster: Cluster) -> PodInfo:
        """The pod as this profile's filters and scores are to see it."""
        if pod.devices is not None and self.supplier is not None:
            supplied = self.supplier.supplies(pod, cluster)
            from_victims = pod.devices.from_victims or self._evicts_for_devices
            if supplied or (from_victims and pod.devices.claims):
                pod = replace(pod, devices=replace(pod.devices, supplied=supplied, from_victims=from_victims))
        return self.adapt(pod) if self.adapt else pod

    def full_attempt(self, pod: PodInfo, cluster: Cluster) -> tuple[Attempt, dict[str, str]]:
        """An attempt that goes on past PreFilter's failures, and those failures by plugin."""
        attempt, refusals = self.attempt(pod, cluster, _NO_TIES), {}
        while attempt.refused:
            refusing, message = attempt.refused
            refusals[refusing.name] = message
            others = (step for step in self._filters_of_members if step.name not in refusals)
            attempt = Attempt(attempt.pod, others, cluster, _NO_TIES, None, self.grouping)
        return attempt, refusals

    def problem_with(self, pod: PodInfo) -> str:
        """Why no node can be considered. Binding a pod without its devices could not be undone."""
        if pod.devices is not None and pod.devices.claims and self.supplier is None:
            needs = f'pod needs resource claim "{pod.devices.claims[0].name}"'
            return pod.problem or f"{needs}, and its profile does not have DynamicResources enabled"
        return pod.problem

    def binder(self, pod: PodInfo) -> Extender | None:
        """The extender that binds the pod in place of the Bind plugins."""
        return next((e for e in self.extenders if e.bind_verb and e.cares_about(pod)), None)

    def extenders_for(self, pod: PodInfo) -> tuple[Extender, ...]:
        """The extenders that have a say in where the pod goes."""
        return tuple(
            extender
            for extender in self.extenders
            if (extender.filter_verb or extender.prioritize_verb or extender.preempt_verb)
            and extender.cares_about(pod)
        )
