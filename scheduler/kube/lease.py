"""Leader election on a Lease.

A Binding has no fencing token, so safety rests on time. The leader writes only within `renew_deadline` of
*sending* its last good renewal. Another replica takes over only after it has *seen* no renewal for
`lease_duration`, which is longer. No two clocks are ever compared.
"""

import asyncio
import math
import socket
import time
import uuid
from dataclasses import dataclass
from typing import Any

import structlog

from scheduler.kube.client import Client, decode, segment
from scheduler.kube.errors import ApiError
from scheduler.kube.timestamps import micro_time

_HANDED_OVER = "berth.dev/handed-over-at"
_RELEASE_TIMEOUT = 2.5

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Election:
    namespace: str
    name: str
    lease_duration: float
    renew_deadline: float
    retry_period: float


def _steady() -> float:
    """Unlike the monotonic clock, this one runs on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def generate_identity() -> str:
    return f"{socket.gethostname()}_{uuid.uuid4()}"


class Lease:
    def __init__(self, client: Client, election: Election, identity: str) -> None:
        self.election = election
        self.identity = identity
        self._client = client
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{segment(election.namespace)}/leases"
        self._path = f"{self._collection}/{segment(election.name)}"
        self._renewed_at = -math.inf
        self._object: dict[str, Any] | None = None
        self._changed_at = _steady()
        self._vanished = False

    def permission(self) -> float:
        """Seconds until another replica could start, or 0 if we must not write."""
        age = _steady() - self._renewed_at
        return self.election.lease_duration - age if age < self.election.renew_deadline else 0

    async def acquire(self) -> int | None:
        """The resourceVersion that covers all earlier leaders' binds, if that is known."""
        said = ""
        while True:
            # Looking twice a period keeps a takeover within the lease duration and one period.
            pause = self.election.retry_period / 2
            try:
                await self._read(self.election.renew_deadline)
                wait = self._time_left()
                if wait <= 0:
                    handed_over = self._handed_over()
                    await self._claim(self.election.renew_deadline)
                    return handed_over
                pause = min(pause, wait)
                news = f"standing by for {self._holder()}"
            except ApiError as error:
                news = said if error.status == 409 else f"cannot take the lease: {error}"
            if news != said:
                said = news
                log.info(news, lease=f"{self.election.namespace}/{self.election.name}")
            await asyncio.sleep(pause)

    async def hold(self) -> str:
        """Renew until the lease is lost, and say how it was."""
        pause = self.election.retry_period
        # Why the last renewal failed. It may have landed all the same, so the next one reads first.
        failure: ApiError | None = None
        while True:
            await asyncio.sleep(
                max(0, min(pause, self._renewed_at + self.election.renew_deadline - _steady()))
            )
            left = self._renewed_at + self.election.renew_deadline - _steady()
            if left <= 0:
                self._renewed_at = -math.inf
                why = failure or "this process stalled"
                return f"no renewal within {self.election.renew_deadline:g} s: {why}"
            # One request that hangs must leave time for another.
            timeout = min(left, self.election.renew_deadline / 3)
            try:
                if failure is not None:
                    await self._read(timeout)
                    if self._object is not None and self._holder() != self.identity:
                        self._renewed_at = -math.inf
                        return f"it is held by {self._holder() or 'nobody'}"
                await self._claim(timeout)
                pause = self.election.retry_period
                failure = None
            except ApiError as error:
                log.warning("cannot renew the lease", error=str(error))
                pause = self.election.retry_period / 4
                failure = error

    async def release(self, binds_seen_by: int | None) -> None:
        """Call it only when no write of ours can still take effect. The next `acquire` gets the version."""
        self._renewed_at = -math.inf
        for last_try in (False, True):
            try:
                await self._read(_RELEASE_TIMEOUT)
                if self._object is not None and self._holder() == self.identity:
                    spec = self._object["spec"] | {"holderIdentity": "", "leaseDurationSeconds": 1}
                    released = self._object | {"spec": spec}
                    if binds_seen_by is not None:
                        note = {_HANDED_OVER: f"{spec.get('leaseTransitions')}/{binds_seen_by}"}
                        released["metadata"]["annotations"] = (
                            released["metadata"].get("annotations", {}) | note
                        )
                    await self._client.request("PUT", self._path, released, timeout=_RELEASE_TIMEOUT)
                    log.info("released the lease")
                return
            except ApiError as error:
                # A renewal that we gave up waiting for may land between the read and the write.
                if last_try or error.status != 409:
                    log.warning("cannot release the lease; it will expire", error=str(error))
                    return

    def _handed_over(self) -> int | None:
        if self._object is None:
            return None if self._vanished else 0
        # The note names its term, because later leaders leave it in place.
        term, _, version = (
            self._object["metadata"].get("annotations", {}).get(_HANDED_OVER, "").partition("/")
        )
        current = not self._holder() and term == str(self._object.get("spec", {}).get("leaseTransitions"))
        return int(version) if current and version.isdecimal() and len(version) < 20 else None

    def _holder(self) -> str:
        return str((self._object or {}).get("spec", {}).get("holderIdentity") or "")

    def _time_left(self) -> float:
        if self._holder() in ("", self.identity):
            return 0
        assert self._object is not None
        duration = self._object["spec"].get("leaseDurationSeconds") or self.election.lease_duration
        return float(self._changed_at + duration - _steady())

    async def _read(self, timeout: float) -> None:
        try:
            found = decode(await self._client.request("GET", self._path, timeout=timeout))
        except ApiError as error:
            if error.status != 404:
                raise
            # Deleting a Lease does not stop its holder, who may have renewed since we last looked.
            if self._object is not None and not self._vanished:
                self._changed_at = _steady()
                self._vanished = True
            if self._time_left() <= 0:
                self._object = None
            return
        if self._object is None or found.get("spec") != self._object.get("spec"):
            self._changed_at = _steady()
        self._object = found
        self._vanished = False

    async def _claim(self, timeout: float) -> None:
        """The resourceVersion in the object makes this fail if anyone else wrote first."""
        now = micro_time()
        sent_at = _steady()
        lease = self._object or {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": self.election.name},
        }
        spec = dict(lease.get("spec", {}))
        if self._holder() != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self.election.lease_duration),
            "renewTime": now,
        }
        method, path = ("PUT", self._path) if self._object else ("POST", self._collection)
        self._object = decode(
            await self._client.request(method, path, lease | {"spec": spec}, timeout=timeout)
        )
        self._renewed_at = sent_at
