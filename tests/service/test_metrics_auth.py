"""The cache and the rate limits in front of TokenReviews and SubjectAccessReviews."""

import asyncio
import json
from collections import Counter

import pytest

from scheduler.kube.errors import NotSent
from scheduler.service.metrics_auth import (
    ADDRESS_BURST,
    CACHE_TTL_SECONDS,
    MAX_CACHE_ENTRIES,
    TOTAL_BURST,
    MetricsAuthorizer,
)

USER = {"uid": "1", "groups": ["scrapers"], "extra": {"scopes": ["read"]}}


class Harness:
    """An authorizer with a fake clock and a fake API server, to which a token is its user's name."""

    def __init__(self):
        self.now = 0.0
        self.permissions = {"scraper": True, "tenant": False}
        self.is_reachable = True
        self.reviews = []
        self.authorizer = MetricsAuthorizer(self, lambda: self.now)

    async def request(self, method, path, body, timeout):
        await asyncio.sleep(0)
        if not self.is_reachable:
            raise NotSent("cannot reach the API server")
        spec = body["spec"]
        self.reviews.append(spec)
        if body["kind"] == "SubjectAccessReview":
            status = {"allowed": self.permissions[spec["user"]]}
        elif spec["token"] in self.permissions:
            status = {"authenticated": True, "user": USER | {"username": spec["token"]}}
        else:
            status = {"user": {}, "error": "invalid bearer token"}
        return json.dumps({"status": status}).encode()

    def count_statuses(self, requests):
        """Send (token, address) pairs concurrently."""

        async def send_all():
            return await asyncio.gather(*(self.authorizer.authorize_token(*each) for each in requests))

        return Counter(asyncio.run(send_all()))

    def get_status(self, token, address="a"):
        (status,) = self.count_statuses([(token, address)])
        return status


@pytest.fixture
def harness():
    return Harness()


def test_the_access_review_has_the_whole_identity(harness):
    assert harness.get_status("scraper") == 200
    attributes = {"verb": "get", "path": "/metrics"}
    assert harness.reviews[1] == USER | {"user": "scraper", "nonResourceAttributes": attributes}


@pytest.mark.parametrize(
    ("token", "status", "review_count"), [("scraper", 200, 2), ("tenant", 403, 2), ("x", 401, 1)]
)
def test_concurrent_and_repeated_requests_share_one_decision(harness, token, status, review_count):
    assert harness.count_statuses([(token, "a")] * 100) == {status: 100}
    harness.now += CACHE_TTL_SECONDS - 1
    assert harness.get_status(token) == status
    assert len(harness.reviews) == review_count


def test_a_changed_permission_applies_when_the_entry_expires(harness):
    assert (harness.get_status("scraper"), harness.get_status("tenant")) == (200, 403)
    harness.permissions = {"scraper": False, "tenant": True}
    harness.now += CACHE_TTL_SECONDS
    assert (harness.get_status("scraper"), harness.get_status("tenant")) == (403, 200)


def test_a_failed_review_refuses_access_and_is_not_cached(harness):
    assert harness.get_status("scraper") == 200
    harness.now += CACHE_TTL_SECONDS
    harness.is_reachable = False
    assert harness.get_status("scraper") == 503
    harness.is_reachable = True
    assert harness.get_status("scraper") == 200


def test_one_address_cannot_exhaust_the_reviews_of_another(harness):
    statuses = harness.count_statuses((f"invalid-{index}", "a") for index in range(100))
    assert statuses == {401: ADDRESS_BURST, 429: 100 - ADDRESS_BURST}
    assert harness.get_status("scraper", "b") == 200


def test_many_addresses_cannot_grow_the_caches_or_lock_out_a_scraper(harness):
    assert harness.get_status("scraper") == 200
    for batch in range(2 * MAX_CACHE_ENTRIES // TOTAL_BURST):
        harness.now += CACHE_TTL_SECONDS
        names = [f"{batch}-{index}" for index in range(2 * TOTAL_BURST)]
        assert harness.count_statuses(zip(names, names, strict=True)) == {401: TOTAL_BURST, 429: TOTAL_BURST}
    assert harness.get_status("scraper") == 200
    sizes = [len(value) for value in vars(harness.authorizer).values() if isinstance(value, dict)]
    assert max(sizes) == MAX_CACHE_ENTRIES
