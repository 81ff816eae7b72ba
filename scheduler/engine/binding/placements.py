"""The pods that we have assumed: from Reserve until the watch shows them bound, or they are forgotten."""

from collections.abc import Callable

from scheduler.cache.cluster import Cluster
from scheduler.cache.transaction import Transaction
from scheduler.engine.binding.decision_record import build_decision_annotations
from scheduler.engine.cycle.scheduling_cycle import Decision
from scheduler.engine.effects import Effect, ReportPluginError
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.unit import Placement
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.interface import PluginError, Reject, Stopwatch
from scheduler.framework.spec import Plugin
from scheduler.model.changes import ANY_CHANGE, Change, Changes
from scheduler.model.pod import PodInfo


class Placements:
    """Nothing here wakes a pod. The callers know whether anyone could have seen the capacity taken."""

    def __init__(self, cluster: Cluster, effects: list[Effect], *, record_decisions: bool) -> None:
        self.by_uid: dict[str, Placement] = {}
        # How many placements of gangs' members have been forgotten or confirmed.
        self.ended_gang_placement_count = 0
        self._cluster = cluster
        self._effects = effects
        self._record_decisions = record_decisions

    def take(
        self,
        entry: QueuedPodInfo,
        node: str,
        decision: Decision,
        watch: Stopwatch | None = None,
        *,
        in_gang: bool,
    ) -> Placement | SchedulingFailure:
        """Assume the pod and run Reserve. After a failure it holds nothing."""
        annotations = build_decision_annotations(decision) if self._record_decisions else None
        self._cluster.assume(entry.pod, node)
        placement = self.by_uid[entry.pod.uid] = Placement(entry, node, annotations, in_gang)
        for plugin in entry.profile.reserves:
            try:
                verdict: object = self.ask("Reserve", plugin, plugin.reserve, placement, watch)
                if verdict is None:
                    continue
                if not isinstance(verdict, Reject):
                    raise PluginError(
                        "Reserve", plugin.name, f"returned {type(verdict).__name__}, not Reject or None"
                    )
                failure = rejected_by(plugin, verdict)
            except PluginError as error:
                failure = SchedulingFailure(str(error), error=True)
            self.forget(placement)
            return failure
        return placement

    def is_assumed(self, placement: Placement) -> bool:
        return self.by_uid.get(placement.entry.pod.uid) is placement

    def forget(self, placement: Placement) -> Changes:
        """Run Unreserve and free the capacity. It returns all that was freed."""
        freed = Change.NONE
        for plugin in reversed(placement.entry.profile.reserves):
            changes = self._notify_plugin("Unreserve", plugin, plugin.unreserve, placement)
            freed |= changes or Change.NONE
        self._remove(placement)
        return freed | self._cluster.remove_pod(placement.entry.pod.uid)

    def confirm(self, placement: Placement) -> None:
        self._remove(placement)
        for plugin in placement.entry.profile.post_binds:
            self._notify_plugin("PostBind", plugin, plugin.post_bind, placement)

    def _remove(self, placement: Placement) -> None:
        del self.by_uid[placement.entry.pod.uid]
        self.ended_gang_placement_count += placement.in_gang

    def recheck(self, placement: Placement) -> SchedulingFailure | None:
        """Since its node was chosen, that may have been tainted or filled, and the pod itself resized."""
        entry, row = placement.entry, self._cluster.row_of(placement.node)
        with Transaction(self._cluster) as without_it:
            without_it.remove(entry.pod)
            try:
                readable = row >= 0 and not entry.pod.problem
                if readable and entry.profile.full_attempt(entry.pod, self._cluster)[0].still_fits(row):
                    return None
            except PluginError as error:
                return SchedulingFailure(str(error), error=True)
        return SchedulingFailure(f'node "{placement.node}" stopped fitting while the pod waited', error=True)

    def ask[T](
        self,
        point: str,
        plugin: Plugin,
        method: Callable[[PodInfo, str, Cluster], T],
        placement: Placement,
        watch: Stopwatch | None = None,
    ) -> T:
        """Raises PluginError."""
        try:
            return method(placement.entry.pod, placement.node, self._cluster)
        except Exception as error:
            raise PluginError(point, plugin.name, error) from error
        finally:
            if watch:
                watch.lap(point, plugin.name)

    def _notify_plugin[T](
        self, point: str, plugin: Plugin, method: Callable[[PodInfo, str, Cluster], T], placement: Placement
    ) -> T | None:
        """One plugin's failure is reported, and does not keep the others from being told."""
        try:
            return self.ask(point, plugin, method, placement)
        except PluginError as error:
            self._effects.append(ReportPluginError(placement.entry.pod, str(error)))
            return None


def rejected_by(plugin: Plugin, verdict: Reject) -> SchedulingFailure:
    """At Reserve or Permit. Nothing says which change would sway the plugin there."""
    return SchedulingFailure(verdict.message, plugins=(plugin.name,), wakes_on=ANY_CHANGE)


def format_for_single_pod(failure: SchedulingFailure, nodes: int) -> SchedulingFailure:
    """Upstream words a rejection at Reserve or Permit as that of one node among all."""
    if failure.error or not isinstance(failure.reasons, str):
        return failure
    return SchedulingFailure({failure.reasons: 1}, nodes, plugins=failure.plugins, wakes_on=failure.wakes_on)
