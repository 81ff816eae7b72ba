import asyncio
import time

import pytest

from scheduler.kube.errors import NoAnswer
from scheduler.kube.lease import Election, Lease
from tests.support.service import OK, Late, Script, refused

ELECTION = Election("kube-system", "berth", lease_duration=15, renew_deadline=10, retry_period=2)


def held_by(holder, *, renewed="once", term=3, version="1"):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15, "leaseTransitions": term}
    return {"metadata": {"name": "berth", "resourceVersion": version}, "spec": spec | {"renewTime": renewed}}


def candidate(*replies, then=None):
    api = Script(*replies, then=then)
    lease = Lease(api, ELECTION, "this-replica")
    lease.identity = "us"
    return lease, api


async def leader(*replies, then=None):
    lease, api = candidate(refused(404), held_by("us"), *replies, then=then)
    await lease.acquire()
    api.requests.clear()
    return lease, api


async def test_the_first_leader_creates_it_and_has_no_binds_to_wait_for():
    lease, api = candidate(refused(404), held_by("us"))
    assert lease.permission() == 0
    assert await lease.acquire() == 0
    assert api.calls == ["GET berth", "POST leases"]
    assert api.requests[-1].body["spec"]["holderIdentity"] == "us"
    assert lease.permission() == 15


async def test_permission_counts_from_when_the_claim_was_sent():
    lease, _ = candidate(refused(404), Late(4, held_by("us")))
    await lease.acquire()
    assert lease.permission() == 11
    await asyncio.sleep(6)
    assert lease.permission() == 0


async def test_a_standby_takes_over_a_whole_duration_after_the_last_renewal_it_saw():
    renewed = held_by("them", renewed="again", version="2")
    lease, api = candidate(*[held_by("them")] * 5, then=renewed)
    assert await lease.acquire() is None
    claim = api.requests[-1]
    assert (claim.method, claim.at - api.requests[5].at) == ("PUT", 15)
    assert claim.body["metadata"]["resourceVersion"] == "2"
    assert (claim.body["spec"]["holderIdentity"], claim.body["spec"]["leaseTransitions"]) == ("us", 4)


async def test_the_loser_of_a_race_stands_by():
    lease, api = candidate(held_by(""), refused(409), then=held_by("them"))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(lease.acquire(), 10)
    assert (api.calls.count("PUT berth"), lease.permission()) == (1, 0)


async def test_deleting_it_does_not_cut_the_holders_time_short():
    lease, api = candidate(held_by("them"), *[refused(404)] * 16, held_by("us"))
    assert await lease.acquire() is None
    assert (api.calls[-1], api.requests[-1].at - api.requests[1].at) == ("POST leases", 15)


async def test_it_renews_each_period_and_reads_first_after_a_failure():
    ours = held_by("us")
    lease, api = await leader(ours, NoAnswer("lost"), held_by("us", version="7"), then=ours)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(lease.hold(), 7)
    assert [request.method for request in api.requests] == ["PUT", "PUT", "GET", "PUT", "PUT"]
    assert api.requests[3].body["metadata"]["resourceVersion"] == "7"
    assert api.requests[3].body["spec"]["leaseTransitions"] == 3
    assert lease.permission() > 13


async def test_it_is_lost_at_the_deadline_if_no_renewal_gets_through():
    lease, _ = await leader(then=NoAnswer("lost"))
    started = time.monotonic()
    assert await lease.hold() == "no renewal within 10 s: lost"
    assert (time.monotonic() - started, lease.permission()) == (10, 0)


async def test_it_is_lost_at_once_if_another_holds_it():
    lease, _ = await leader(refused(409), held_by("them"))
    assert await lease.hold() == "it is held by them"
    assert lease.permission() == 0


async def test_a_leader_that_stalled_does_not_renew():
    lease, api = await leader()
    await asyncio.sleep(11)
    assert await lease.hold() == "no renewal within 10 s: this process stalled"
    assert not api.requests


@pytest.mark.parametrize("version", [42, None])
async def test_a_release_hands_over_at_once_with_the_version_of_the_last_bind(version):
    lease, api = await leader(held_by("us"), OK)
    await lease.release(version)
    assert lease.permission() == 0
    successor, _ = candidate(api.requests[-1].body, held_by("us"))
    assert await asyncio.wait_for(successor.acquire(), 0.1) == version


async def test_the_note_of_an_earlier_term_is_not_believed():
    released = held_by("", term=4)
    released["metadata"]["annotations"] = {"berth.dev/handed-over-at": "3/42"}
    lease, _ = candidate(released, held_by("us"))
    assert await lease.acquire() is None


@pytest.mark.parametrize(
    ("replies", "methods"),
    [
        ([held_by("them")], "GET"),
        ([held_by("us"), refused(500)], "GET PUT"),
        ([held_by("us"), refused(409)] * 2, "GET PUT GET PUT"),
    ],
)
async def test_a_release_spares_anothers_lease_and_repeats_only_a_conflict(replies, methods):
    lease, api = await leader(*replies)
    await lease.release(42)
    assert [request.method for request in api.requests] == methods.split()
    assert lease.permission() == 0
