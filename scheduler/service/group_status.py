"""Keeps the status of PodGroups."""

import time
from abc import abstractmethod
from collections import Counter
from typing import Any, ClassVar, override

from scheduler.controller.operator import OperatorControl
from scheduler.controller.pod_groups import Status, differs, may_be_retried, plugins_status, volcano_status
from scheduler.engine.reader import EngineReader
from scheduler.kube.writer import Writer
from scheduler.plugins.gangs.kinds import GROUP_KINDS
from scheduler.plugins.gangs.members import Member
from scheduler.plugins.gangs.objects import PodGroup, VolcanoGroup
from scheduler.service.gang_members import LINGER_SECONDS, GangMembers
from scheduler.service.status_keeper import StatusKeeper

# A Job waits 10, 20, 40 and 80 s before its first retries.
_BACKOFF_SECONDS = 90


class GroupStatus(StatusKeeper):
    _form: ClassVar[str]
    _round_seconds = 0.5
    _linger_seconds = LINGER_SECONDS

    def __init__(self, engine: EngineReader, writer: Writer, members: GangMembers) -> None:
        super().__init__(GROUP_KINDS[self._form], engine, writer)
        self._members = members
        self._profiles: set[str] = set()

    @abstractmethod
    def _claims_empty(self, group: Any) -> bool:
        """Whether a group that has no members is ours."""

    @abstractmethod
    def _compute_desired_status(self, group: PodGroup, status: Status, members: list[Member]) -> Status: ...

    def phases(self) -> Counter[str]:
        return Counter(str(status.get("phase")) for status in self._statuses.values())

    @override
    async def _keep(self, operator: OperatorControl) -> None:
        self._members.listeners[self._form] = self._stale.setdefault
        await super()._keep(operator)
        del self._members.listeners[self._form]

    @override
    def _is_informed(self) -> bool:
        return self._members.current

    @override
    async def _round(self) -> None:
        if self._profiles != self._engine.profiles.keys():
            self._profiles = set(self._engine.profiles)
            self._stale |= dict.fromkeys(self._objects)
        await super()._round()

    @override
    async def _update(self, group: PodGroup) -> bool:
        desired = self._compute_desired_status(group, self._statuses[group.key], self._members.of(group.gang))
        if changed := differs(self._statuses[group.key], desired):
            await self._patch(group.key, desired)
            self._statuses[group.key] = self._statuses[group.key] | desired
        return changed

    @override
    def _is_ours(self, group: PodGroup) -> bool:
        """Another scheduler's gang is for that scheduler to report on."""
        if members := self._members.of(group.gang):
            return any(member.scheduler_name in self._engine.profiles for member in members)
        return self._claims_empty(group)


class PluginsStatus(GroupStatus):
    _form = "plugins"

    def __init__(self, engine: EngineReader, writer: Writer, members: GangMembers) -> None:
        super().__init__(engine, writer, members)
        # By group: when it will count as failed, unless a retry comes first.
        self._fails_at: dict[str, float] = {}

    @override
    def _is_needed(self) -> bool:
        return bool(self._objects)

    @override
    def _claims_empty(self, group: PodGroup) -> bool:
        return True

    @override
    async def _round(self) -> None:
        now = time.monotonic()
        self._fails_at = {key: at for key, at in self._fails_at.items() if key in self._objects}
        self._stale |= {key: None for key, at in self._fails_at.items() if at <= now}
        await super()._round()

    @override
    def _compute_desired_status(self, group: PodGroup, status: Status, members: list[Member]) -> Status:
        desired, now = plugins_status(status, group.min_member, members), time.monotonic()
        fails_at = self._fails_at.pop(group.key, now + _BACKOFF_SECONDS)
        if (
            desired.get("phase") == "Failed" != status.get("phase")
            and may_be_retried(members)
            and now < fails_at
        ):
            self._fails_at[group.key] = fails_at
            desired["phase"] = "Scheduling"
        return desired


class VolcanoStatus(GroupStatus):
    _form = "volcano"
    # Volcano's CRD has no status subresource.
    _subresource = ""

    @override
    def _is_needed(self) -> bool:
        objects, profiles = self._engine.cluster.objects, self._engine.profiles
        return bool(self._objects) and (
            "volcano" in profiles
            or self._members.any_ours(self._form)
            or any(objects.where(VolcanoGroup, "queue", name) for name in profiles)
        )

    @override
    def _claims_empty(self, group: VolcanoGroup) -> bool:
        """A PodGroup names no scheduler, so its queue stands for one."""
        return group.queue in self._engine.profiles or "volcano" in self._engine.profiles

    @override
    def _compute_desired_status(self, group: PodGroup, status: Status, members: list[Member]) -> Status:
        return volcano_status(status, group.min_member, members)
