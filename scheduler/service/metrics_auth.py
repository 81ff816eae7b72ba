"""Delegates access to /metrics to the API server, with a TokenReview and a SubjectAccessReview.

Any pod can reach the port, so the caches and the rate of reviews are bounded. If a review fails, access is
refused.
"""

import asyncio
import hashlib
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple

import structlog

from scheduler.engine.token_bucket import TokenBucket
from scheduler.kube.client import Client, decode
from scheduler.kube.errors import ApiError

# kube-scheduler's default for both kinds of review.
CACHE_TTL_SECONDS = 10
MAX_CACHE_ENTRIES = 1024
# Limits on reviews of tokens that were not allowed last time: a rate per second, and a burst.
ADDRESS_RATE, ADDRESS_BURST = 1, 10
TOTAL_RATE, TOTAL_BURST = 10, 20
_REVIEW_TIMEOUT_SECONDS = 4

log = structlog.get_logger()


class _Decision(NamedTuple):
    status: HTTPStatus
    expires_at: float


class MetricsAuthorizer:
    def __init__(self, client: Client, clock: Callable[[], float] = time.monotonic) -> None:
        self._client = client
        self._clock = clock
        # Keyed by the token's SHA-256. They are separate, so that invalid tokens cannot evict a scraper's.
        self._allowed: dict[bytes, _Decision] = {}
        self._denied: dict[bytes, _Decision] = {}
        self._in_flight: dict[bytes, asyncio.Task[HTTPStatus]] = {}
        self._address_buckets: dict[str, TokenBucket] = {}
        self._total_bucket = TokenBucket(TOTAL_RATE, TOTAL_BURST)
        self._last_error = ""

    async def authorize_token(self, token: str, address: str) -> HTTPStatus:
        """Return OK if `token` may get /metrics, or else the status to answer the client at `address`."""
        digest = hashlib.sha256(token.encode()).digest()
        decision = self._allowed.get(digest) or self._denied.get(digest)
        if decision is not None and self._clock() < decision.expires_at:
            return decision.status
        if digest not in self._in_flight:
            # An expired entry still exempts its token, so that a flood cannot lock out a running scraper.
            if digest not in self._allowed and not self._acquire_review(address):
                return HTTPStatus.TOO_MANY_REQUESTS
            task = asyncio.create_task(self._refresh_decision(token, digest), name="metrics access review")
            task.add_done_callback(lambda _: self._in_flight.pop(digest))
            self._in_flight[digest] = task
        return await self._in_flight[digest]

    def _acquire_review(self, address: str) -> bool:
        """Charge one review to the rate limits. Return False, and charge nothing, if either is exhausted."""
        address_bucket = self._address_buckets.get(address) or TokenBucket(ADDRESS_RATE, ADDRESS_BURST)
        _store_bounded(self._address_buckets, address, address_bucket)
        buckets = (address_bucket, self._total_bucket)
        for bucket in buckets:
            bucket.refill(self._clock())
        if any(bucket.tokens < 1 for bucket in buckets):
            return False
        for bucket in buckets:
            bucket.spend()
        return True

    async def _refresh_decision(self, token: str, digest: bytes) -> HTTPStatus:
        try:
            status = await self._review_token(token)
        except ApiError as error:
            if str(error) != self._last_error:
                log.error("cannot review a token for /metrics", error=str(error))
            self._last_error = str(error)
            return HTTPStatus.SERVICE_UNAVAILABLE
        self._last_error = ""
        self._allowed.pop(digest, None)
        self._denied.pop(digest, None)
        cache = self._allowed if status is HTTPStatus.OK else self._denied
        _store_bounded(cache, digest, _Decision(status, self._clock() + CACHE_TTL_SECONDS))
        return status

    async def _review_token(self, token: str) -> HTTPStatus:
        identity = await self._create_review("authentication.k8s.io/v1", "TokenReview", {"token": token})
        if not identity.get("authenticated"):
            return HTTPStatus.UNAUTHORIZED
        user = identity["user"]
        spec = {
            "user": user.get("username"),
            **{field: user.get(field) for field in ("uid", "groups", "extra")},
            "nonResourceAttributes": {"verb": "get", "path": "/metrics"},
        }
        access = await self._create_review("authorization.k8s.io/v1", "SubjectAccessReview", spec)
        return HTTPStatus.OK if access.get("allowed") else HTTPStatus.FORBIDDEN

    async def _create_review(self, api_version: str, kind: str, spec: dict[str, Any]) -> Any:
        """Return the review's `status`. Raises ApiError."""
        path = f"/apis/{api_version}/{kind.lower()}s"
        body = {"apiVersion": api_version, "kind": kind, "spec": spec}
        reply = await self._client.request("POST", path, body, timeout=_REVIEW_TIMEOUT_SECONDS)
        return decode(reply).get("status", {})


def _store_bounded[K, V](cache: dict[K, V], key: K, value: V) -> None:
    """Store `value` as the newest entry, and evict the oldest beyond MAX_CACHE_ENTRIES."""
    cache.pop(key, None)
    cache[key] = value
    if len(cache) > MAX_CACHE_ENTRIES:
        del cache[next(iter(cache))]
