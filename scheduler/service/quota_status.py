"""Keeps the status of ElasticQuotas, and warns on each of what is wrong with it."""

import math
import time
from typing import Any, NamedTuple, override

from scheduler.controller.quotas import used_patch
from scheduler.engine.reader import EngineReader
from scheduler.kube.client import decode
from scheduler.kube.writer import Writer
from scheduler.model.kind import Served
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA
from scheduler.plugins.quota.objects import Quota
from scheduler.plugins.quota.report import quota_problems, team_uses
from scheduler.service.effects.events import Events
from scheduler.service.status_keeper import StatusKeeper

_MAX_WARNINGS = 10
# The API server keeps an Event for an hour.
_REPEAT_SECONDS = 1800
# A warning that gives the cluster's size is reworded with every node that comes or goes.
_QUIET_SECONDS = 60


class _Wanted(NamedTuple):
    used: dict[str, int]
    warnings: list[str]


class QuotaStatus(StatusKeeper):
    _round_seconds = 1

    def __init__(self, engine: EngineReader, writer: Writer, events: Events) -> None:
        super().__init__(ELASTIC_QUOTA, engine, writer)
        self._events = events
        self._desired: dict[str, _Wanted] = {}
        self._read_at = -math.inf
        # By UID, and then by warning: when its last Event was recorded.
        self._told: dict[str, dict[str, float]] = {}
        # scheduler-plugins' CRD has no `warnings`, and the API server drops them from a write.
        self._prunes_warnings = False

    @override
    def _is_needed(self) -> bool:
        cluster = self._engine.cluster
        served = cluster.objects.all(Served).get(ELASTIC_QUOTA.key)
        return cluster.teams is not None and bool(self._objects) and (served is None or served.readable)

    @override
    def _is_ours(self, quota: Quota) -> bool:
        return self._is_needed()

    @override
    async def _round(self) -> None:
        self._read()
        await super()._round()

    def _read(self) -> None:
        """Work out every status, and mark the quotas that have news."""
        cluster, before = self._engine.cluster, self._desired
        self._read_at = time.monotonic()
        used = {use.quota.key: use.used for use in team_uses(cluster).values()}
        self._desired = {
            key: _Wanted(used.get(key, {}), problems[:_MAX_WARNINGS])
            for key, problems in quota_problems(cluster).items()
        }
        uids = {quota.uid for quota in self._objects.values()}
        self._told = {uid: told for uid, told in self._told.items() if uid in uids}
        for key, desired in self._desired.items():
            if desired != before.get(key) or self._untold(self._objects[key], desired.warnings):
                self._stale[key] = None

    @override
    async def _update(self, quota: Quota) -> bool:
        # With many quotas to write, a round takes seconds.
        if time.monotonic() - self._read_at > self._round_seconds:
            self._read()
        if (desired := self._desired.get(quota.key)) is None or not self._is_needed():
            return False
        has_told, status = self._report_warnings(quota, desired.warnings), self._statuses[quota.key]
        patch: dict[str, Any] = {}
        if used := used_patch(status, desired.used):
            patch["used"] = used if desired.used else None
        # They go along with any other news, in case the CRD has been replaced.
        worth_trying = patch or has_told or not self._prunes_warnings or "warnings" in status
        if worth_trying and status.get("warnings", []) != desired.warnings:
            patch["warnings"] = desired.warnings or None
        if patch:
            stored = self._statuses[quota.key] = (
                decode(await self._patch(quota.key, patch)).get("status") or {}
            )
            if patch.get("warnings"):
                self._prunes_warnings = "warnings" not in stored
        return has_told or bool(patch)

    def _untold(self, quota: Quota, warnings: list[str]) -> list[str]:
        """Those that are due an Event."""
        told, now = self._told.get(quota.uid, {}), time.monotonic()
        if now - max(told.values(), default=-math.inf) < _QUIET_SECONDS:
            return []
        return [each for each in warnings if now - told.get(each, -math.inf) >= _REPEAT_SECONDS]

    def _report_warnings(self, quota: Quota, warnings: list[str]) -> bool:
        """Whether it recorded any Event."""
        told = {each: at for each, at in self._told.get(quota.uid, {}).items() if each in warnings}
        untold = self._untold(quota, warnings)
        # Forgetting a warning that was only reworded would end the quiet time.
        if untold or not warnings:
            self._told[quota.uid] = told | dict.fromkeys(untold, time.monotonic())
        regarding = {
            "apiVersion": ELASTIC_QUOTA.api_version,
            "kind": ELASTIC_QUOTA.name,
            "namespace": quota.namespace,
            "name": quota.name,
            "uid": quota.uid,
        }
        for warning in untold:
            profile = next(each for each in self._engine.profiles.values() if each.sharing is not None)
            self._events.warn(regarding, profile.name, "QuotaProblem", warning)
        return bool(untold)
