import asyncio
import json
from dataclasses import replace

import pytest

from scheduler.kube.errors import NoAnswer
from scheduler.kube.informer import Informer
from scheduler.kube.listing import PAGE_SIZE
from scheduler.model.kind import Served
from scheduler.model.kinds import NODE, POD, SERVICE
from scheduler.plugins.devices.claims import Claim
from scheduler.plugins.devices.kinds import CLAIM
from scheduler.plugins.gangs.kinds import POD_GROUP
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA
from tests.support import make_node, make_pod
from tests.support.devices import make_resource_claim
from tests.support.engine import EngineHarness, edited, service
from tests.support.gangs import make_group
from tests.support.quotas import make_quota
from tests.support.service import Late, Script, at, refused

GONE = ("ERROR", {"code": 410, "message": "too old resource version"})


def listed(version, *items, token=""):
    return {"metadata": {"resourceVersion": str(version), "continue": token}, "items": items}


def line(event, obj):
    return json.dumps({"type": event, "object": obj}).encode() + b"\n"


def watch(*events):
    """It stays open after these."""
    stream = asyncio.StreamReader()
    stream.readany = lambda: stream.read(2**16)
    stream.read_nowait = lambda: b""
    for event in events:
        stream.feed_data(line(*event))
    return stream


def unreadable(obj):
    return edited(obj, metadata={"labels": {"a": 1}})


class Followed:
    def __init__(self, kind, *replies, **options):
        self.engine = EngineHarness().engine
        self.cluster = self.engine.cluster
        self.api = Script(*replies)
        self.informer = Informer(self.api, kind, self.engine, lambda: None, **options)
        self._task = asyncio.create_task(self.informer.run())

    def nodes(self):
        return [name for name in "abc" if self.cluster.node(name) is not None]

    async def settle(self, seconds=2):
        await asyncio.wait([self._task], timeout=seconds)
        if self._task.done():
            self._task.result()


async def test_it_is_synced_only_after_the_last_page_and_watches_from_there():
    pages = listed(5, make_node("a"), token="more"), Late(3, listed(5, make_node("b")))
    followed = Followed(NODE, *pages, watch())
    await followed.settle()
    assert (followed.nodes(), followed.informer.synced) == (["a"], False)
    await followed.settle()
    assert followed.nodes() == ["a", "b"]
    assert followed.informer.synced
    assert followed.informer.current
    assert followed.api.requests[-1].query["resourceVersion"] == "5"


async def test_events_apply_however_they_are_cut_into_chunks():
    stream = watch()
    followed = Followed(NODE, listed(5, make_node("a")), stream)
    data = line("ADDED", at(6, make_node("b"))) + line("DELETED", at(7, make_node("a")))
    for start in range(0, len(data), 50):
        stream.feed_data(data[start : start + 50])
        await followed.settle()
    assert (followed.nodes(), followed.informer.changed_at) == (["b"], "7")


async def test_after_a_410_a_new_list_sweeps_what_went_in_the_gap():
    a, b, c = map(make_node, "abc")
    followed = Followed(NODE, listed(5, a, b), watch(GONE), listed(9, b, c), watch())
    await followed.settle()
    assert followed.nodes() == ["b", "c"]
    assert (followed.informer.relists, followed.informer.problem, followed.informer.current) == (1, "", True)


async def test_a_list_that_fails_half_way_sweeps_nothing():
    a, b = map(make_node, "ab")
    followed = Followed(NODE, listed(5, a, b), watch(GONE), listed(9, a, token="more"), refused(500, "down"))
    await followed.settle()
    assert followed.nodes() == ["a", "b"]
    assert (followed.informer.problem, followed.informer.current) == ("down", False)


async def test_a_pod_made_again_under_its_name_is_another_pod():
    old, new = make_pod("p", node="a"), make_pod("p", node="a")
    followed = Followed(POD, listed(5, old), watch(GONE), listed(9, new), watch())
    await followed.settle()
    assert list(followed.cluster.pods) == [new["metadata"]["uid"]]


async def test_a_bookmark_moves_the_next_watch_on_but_is_no_change():
    first = watch(("BOOKMARK", at(8, {})))
    followed = Followed(NODE, listed(5, make_node("a")), first, watch())
    await followed.settle()
    first.feed_eof()
    await followed.settle()
    assert followed.api.requests[-1].query["resourceVersion"] == "8"
    assert (len(followed.cluster), followed.informer.changed_at) == (1, "5")
    assert followed.informer.current


async def test_after_a_break_it_is_current_only_once_it_has_caught_up():
    resumed = watch(("ADDED", at(6, make_node("a"))))
    followed = Followed(NODE, listed(5), watch(), listed(7), resumed)
    await followed.settle()
    followed.informer.reconnect()
    await followed.settle(0.05)
    assert (followed.nodes(), followed.informer.current) == (["a"], False)
    resumed.feed_data(line("ADDED", at(7, make_node("b"))))
    await followed.settle()
    assert (followed.informer.current, followed.informer.relists) == (True, 0)


@pytest.mark.parametrize(("kind", "relists"), [(NODE, 1), (SERVICE, 0)])
async def test_a_silent_watch_is_no_proof_that_nodes_have_caught_up(kind, relists):
    replies = listed(5), watch(("ERROR", {"code": 500})), listed(7), watch(), listed(7), watch()
    followed = Followed(kind, *replies)
    await followed.settle()
    assert (followed.informer.current, followed.informer.relists) == (True, relists)


async def test_a_version_that_went_backwards_means_a_new_list():
    a, b = map(make_node, "ab")
    followed = Followed(NODE, listed(50, a), NoAnswer("lost"), listed(7), listed(7, b), watch())
    await followed.settle()
    assert (followed.nodes(), followed.informer.current) == (["b"], True)


async def test_an_unreadable_node_is_forgotten_and_spoils_no_other():
    a, b, c = map(make_node, "abc")
    followed = Followed(NODE, listed(5, a, b, unreadable(c)), watch(("MODIFIED", at(6, unreadable(a)))))
    await followed.settle()
    assert (followed.nodes(), followed.informer.changed_at) == (["b"], "6")


async def test_an_unreadable_pod_stays_on_its_node_until_it_is_deleted():
    pod = make_pod("p", node="a", priority="high")
    stream = watch(("ADDED", at(6, pod)))
    followed = Followed(POD, listed(5), stream)
    await followed.settle()
    (kept,) = followed.cluster.pods.values()
    assert kept.node_name == "a"
    assert kept.problem.startswith("pod cannot be read")
    stream.feed_data(line("DELETED", at(7, pod)))
    await followed.settle()
    assert not followed.cluster.pods


async def test_of_any_other_kind_the_last_readable_version_stays():
    web = service("web", {"app": "web"})
    broken = web | {"spec": 1}
    followed = Followed(SERVICE, listed(5, web), watch(GONE), listed(9, broken), watch())
    await followed.settle()
    assert followed.informer.relists == 1
    assert list(followed.cluster.objects.all(SERVICE.model)) == ["default/web"]


async def test_an_error_in_converting_spoils_only_that_object():
    def convert(wire):
        if wire.metadata.name == "a":
            raise ValueError("odd")
        return NODE.convert(wire)

    events = ("ADDED", at(6, make_node("a"))), ("ADDED", at(7, make_node("b")))
    followed = Followed(replace(NODE, convert=convert), listed(5), watch(*events))
    await followed.settle()
    assert followed.nodes() == ["b"]


@pytest.mark.parametrize("tap", [None, lambda obj, data: None], ids=["plain", "tapped"])
@pytest.mark.parametrize("step", ["list", "ADDED", "DELETED"])
async def test_an_error_in_the_sink_is_not_taken_for_bad_json(step, tap):
    node = make_node("a")
    replies = {
        "list": [listed(5, node)],
        "ADDED": [listed(5), watch(("ADDED", node))],
        "DELETED": [listed(5, node), watch(("DELETED", node))],
    }
    followed = Followed(NODE, *replies[step], tap=tap)
    calls = []

    def fail_once(obj, now):
        calls.append(obj)
        if len(calls) == 1:
            raise ValueError("a bug")

    setattr(followed.engine, "delete" if step == "DELETED" else "upsert", fail_once)
    with pytest.raises(ValueError, match="a bug"):
        await followed.settle()
    assert len(calls) == 1


async def test_the_tap_gets_the_json_and_hears_of_deletions():
    node = at(5, make_node("a"))
    tapped = []
    followed = Followed(
        NODE, listed(5, node), watch(("DELETED", node)), tap=lambda obj, data: tapped.append(data)
    )
    await followed.settle()
    assert tapped == [json.dumps(node).encode(), None]


async def test_an_absent_kind_counts_as_synced_and_is_looked_for_on_demand():
    followed = Followed(POD_GROUP, refused(404), listed(5), watch())
    informer = followed.informer
    await followed.settle()
    assert (informer.synced, informer.absent, informer.problem) == (True, True, "")
    informer.recheck()
    assert informer.rechecking
    await followed.settle(0.01)
    assert (informer.absent, informer.rechecking, informer.current) == (False, False, True)
    assert followed.cluster.objects.all(Served)[POD_GROUP.key].readable


async def test_a_forbidden_kind_is_served_but_not_readable():
    followed = Followed(POD_GROUP, refused(403, "forbidden"), {"resources": [{"name": "podgroups"}]})
    await followed.settle()
    assert (followed.informer.absent, followed.informer.problem) == (False, "forbidden")
    assert not followed.cluster.objects.all(Served)[POD_GROUP.key].readable


@pytest.mark.parametrize(("status", "kept"), [(403, ["default/g"]), (404, [])])
async def test_pod_groups_are_forgotten_with_their_crd_but_not_with_the_right_to_read_them(status, kept):
    discovery = {"resources": [{"name": "podgroups"}]}
    followed = Followed(POD_GROUP, listed(5, at(1, make_group("g", 2))), refused(status), discovery)
    await followed.settle()
    assert list(followed.cluster.objects.all(POD_GROUP.model)) == kept


@pytest.mark.parametrize(
    "outage",
    [(refused(403), {"resources": [{"name": "resourceclaims"}]}), (refused(404),)],
    ids=["403", "404"],
)
async def test_claims_that_cannot_be_read_are_kept_until_a_list_says_which_have_gone(outage):
    a, b = (at(1, make_resource_claim(name)) for name in "ab")
    followed = Followed(CLAIM, listed(5, a, b), *outage, listed(7, a), watch())
    claims, served = (followed.cluster.objects.all(model) for model in (Claim, Served))
    await followed.settle()
    assert sorted(claims) == ["default/a", "default/b"]
    assert CLAIM.key not in served or not served[CLAIM.key].readable
    await followed.settle(31)
    assert (list(claims), followed.informer.current) == (["default/a"], True)


@pytest.mark.parametrize(("causes", "relists"), [([{"reason": "ResourceVersionTooLarge"}], 1), ([], 0)])
async def test_a_version_from_the_future_is_known_by_its_cause(causes, relists):
    status = {"code": 504, "message": "Too large resource version", "details": {"causes": causes}}
    followed = Followed(SERVICE, listed(5), watch(("ERROR", status)), listed(7), watch())
    await followed.settle()
    assert followed.informer.relists == relists


async def test_an_opt_in_kind_costs_no_request_until_it_is_wanted_and_is_listed_before_it_counts():
    enabled = []
    replies = Late(3, listed(5, make_quota("a", {"cpu": 1}))), watch()
    followed = Followed(ELASTIC_QUOTA, *replies, enabled=lambda: bool(enabled))
    informer, quotas = followed.informer, followed.cluster.objects.all(ELASTIC_QUOTA.model)
    await followed.settle(100)
    assert (followed.api.requests, informer.synced) == ([], True)
    enabled.append(True)
    informer.reconsider()
    assert informer.rechecking
    await followed.settle()
    assert informer.rechecking
    await followed.settle()
    assert (list(quotas), informer.current) == (["a/quota"], True)
    enabled.clear()
    informer.reconsider()
    await followed.settle(100)
    assert (list(quotas), len(followed.api.requests), informer.absent) == ([], 2, True)


async def test_the_crd_of_a_wanted_kind_is_found_within_seconds():
    followed = Followed(ELASTIC_QUOTA, refused(404), listed(5), watch(), enabled=lambda: True)
    await followed.settle(1)
    assert (followed.informer.absent, bool(followed.informer.problem)) == (True, True)
    await followed.settle(5)
    assert (followed.informer.current, followed.informer.problem) == (True, "")


async def test_a_heartbeat_is_not_converted_and_any_other_change_is(monkeypatch):
    def beat(version, ready):
        conditions = [{"type": "Ready", "status": ready, "lastHeartbeatTime": str(version)}]
        return "MODIFIED", at(version, edited(node, status={"conditions": conditions}))

    node, converted = make_node("a"), []
    monkeypatch.setattr("scheduler.model.node.parse_taints", lambda raw: converted.append(raw) or ((), ""))
    followed = Followed(
        NODE, listed(5), watch(*map(beat, range(6, 10), ["True", "True", "False", "False"], strict=True))
    )
    await followed.settle()
    assert (len(converted), followed.informer.changed_at) == (2, "9")
    assert followed.cluster.node("a").conditions == {"Ready": "False"}


@pytest.mark.parametrize("event", [("DELETED", make_node("a")), ("MODIFIED", unreadable(make_node("a")))])
async def test_a_node_that_comes_back_unchanged_is_known_again(event):
    node = make_node("a")
    followed = Followed(NODE, listed(5, node), watch(event, ("ADDED", at(7, node))))
    await followed.settle()
    assert followed.nodes() == ["a"]


class FromCache(Followed):
    """Pods are listed at version 5, while the cluster is at 9. The witness takes 3 s to write."""

    def __init__(self, pods, *replies, version=5):
        self.witnessed = 0
        running = [make_pod(f"p{i}", node="a") for i in range(pods)]
        peek = edited(listed(9), metadata={"remainingItemCount": pods - 1})
        super().__init__(POD, peek, listed(version, *running), *replies, sync_probe=self._sync_probe)

    async def _sync_probe(self):
        self.witnessed += 1
        await asyncio.sleep(3)

    def lists(self):
        """The resourceVersion that each whole list asked for."""
        whole = [r for r in self.api.requests if r.query.get("limit") == str(PAGE_SIZE)]
        return [request.query.get("resourceVersion") for request in whole]


async def test_a_list_from_the_cache_is_current_only_once_an_event_proves_it():
    stream = watch(("ADDED", at(8, make_pod("old"))))
    followed = FromCache(PAGE_SIZE + 1, stream)
    await followed.settle()
    assert (followed.informer.synced, followed.informer.current) == (True, False)

    stream.feed_data(line("ADDED", at(10, make_pod("new"))))
    await followed.settle()
    assert (followed.informer.current, followed.lists(), followed.witnessed) == (True, ["1"], 1)


async def test_when_the_witness_makes_no_event_a_current_list_follows():
    followed = FromCache(PAGE_SIZE + 1, watch(), listed(9), watch())
    await followed.settle(4)
    assert (followed.informer.current, followed.lists(), followed.informer.relists) == (True, ["1", None], 0)
    assert not followed.cluster.pods


async def test_a_watch_that_ends_with_no_proof_is_followed_by_a_current_list():
    stream = watch()
    followed = FromCache(PAGE_SIZE + 1, stream, listed(9), watch())
    await followed.settle()
    stream.feed_eof()
    await followed.settle(0.1)
    assert (followed.informer.current, followed.lists()) == (True, ["1", None])


async def test_a_cache_too_old_to_watch_from_is_followed_by_a_current_list():
    followed = FromCache(PAGE_SIZE + 1, watch(GONE), listed(9), watch())
    await followed.settle()
    assert (followed.informer.current, followed.lists()) == (True, ["1", None])


@pytest.mark.parametrize(("pods", "asked_for"), [(PAGE_SIZE, None), (PAGE_SIZE + 1, "1")])
async def test_a_short_list_or_a_fresh_cache_needs_no_witness(pods, asked_for):
    followed = FromCache(pods, watch(), version=9)
    await followed.settle()
    assert (followed.informer.current, followed.lists(), followed.witnessed) == (True, [asked_for], 0)
