"""Runs a DecisionComparator against a cluster, for a duration or until it is stopped."""

import asyncio
import time
from collections.abc import Callable

from scheduler.config.errors import ConfigError
from scheduler.kube.time_slices import TimeSlices
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import Profiles
from scheduler.shadow import report
from scheduler.shadow.comparator import DecisionComparator
from scheduler.shadow.race_analysis import AFTER_SECONDS
from scheduler.shadow.results import ShadowResults
from scheduler.simulation.driver import Simulation
from scheduler.watch.cluster_watcher import ClusterWatcher

_TICK_SECONDS = 0.1
# For a cluster that cannot be read at the start. Later it waits for as long as the run lasts.
_CONNECT_TIMEOUT_SECONDS = 3


class ShadowRunner:
    def __init__(
        self, watcher: ClusterWatcher, load_profiles: Callable[[ClusterSnapshot], tuple[Profiles, list[str]]]
    ) -> None:
        """`load_profiles` returns the profiles and their warnings."""
        self._watcher = watcher
        self._load_profiles = load_profiles
        self._stop_count = 0

    def stop(self) -> None:
        """End the run. A second call also abandons the open mismatches."""
        self._stop_count += 1

    async def run(
        self, seconds: float, on_start: Callable[[], None], progress: Callable[[str], None]
    ) -> ShadowResults:
        """Raises ConfigError."""
        try:
            async with asyncio.TaskGroup() as group:
                following = group.create_task(self._watcher.run())
                results = await self._compare_decisions(seconds, on_start, progress)
                following.cancel()
        except* ConfigError as errors:
            raise errors.exceptions[0] from None
        return results

    async def _compare_decisions(
        self, seconds: float, on_start: Callable[[], None], progress: Callable[[str], None]
    ) -> ShadowResults:
        watcher = self._watcher
        if not await self._wait_until_synced(progress):
            raise ConfigError("", "stopped before the cluster had been read, so nothing was judged")
        # No await until `set_listener`, so that no change is lost after the copy.
        snapshot = watcher.copy_cluster().make_snapshot((), "default", tolerate_extended=False)
        profiles, warnings = self._load_profiles(snapshot)
        simulation = Simulation(snapshot, profiles)
        simulation.enable_quotas()
        shadow = DecisionComparator(simulation, [pod for pod in snapshot.pods.values() if not pod.node_name])
        watcher.set_listener(shadow)
        on_start()
        start, results, lost = time.monotonic(), shadow.results, 0.0
        while results.seconds < seconds and not self._stop_count:
            await self._resolve_due_mismatches(shadow)
            before, results.seconds = results.seconds, round(time.monotonic() - start, 1)
            lost += (results.seconds - before) * (not watcher.is_current)
            progress(
                report.format_progress(results) if watcher.is_current else f"disconnected: {watcher.problem}"
            )
        shadow.stop_comparing()
        stops, deadline = self._stop_count, time.monotonic() + 2 * AFTER_SECONDS
        while shadow.has_mismatches and self._stop_count == stops and time.monotonic() < deadline:
            await self._resolve_due_mismatches(shadow)
        shadow.abandon_mismatches()
        results.warnings, results.notes = warnings, [*profiles.notes, *snapshot.notes]
        if lost >= 1:
            results.warnings.append(f"The cluster could not be followed for {lost:.0f} s of the run.")
        return results

    async def _wait_until_synced(self, progress: Callable[[str], None]) -> bool:
        """Return False if the run was stopped first."""
        healthy_at = time.monotonic()
        while not (self._watcher.synced and self._watcher.is_current):
            if not (problem := self._watcher.problem):
                healthy_at = time.monotonic()
            elif time.monotonic() - healthy_at > _CONNECT_TIMEOUT_SECONDS:
                raise ConfigError("", f"cannot follow the cluster: {problem}")
            if self._stop_count:
                return False
            progress("reading the cluster")
            await asyncio.sleep(_TICK_SECONDS)
        return True

    async def _resolve_due_mismatches(self, shadow: DecisionComparator) -> None:
        await asyncio.sleep(_TICK_SECONDS)
        shadow.set_current(self._watcher.is_current, time.monotonic())
        slices = TimeSlices()
        while shadow.resolve_next(time.monotonic()):
            if slices.spent:
                await slices.pause()
