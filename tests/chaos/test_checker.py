"""The checker can fail: each invariant is broken by hand on the real API server, and it says so."""

import subprocess
import sys
import time

import pytest

from scheduler.sandbox.api import Api
from tests.chaos.checker import Checker, cache_differences, writes_without_the_lease
from tests.chaos.history import Audit, Revisions
from tests.chaos.rig import CLAIMS, LEASES, NAMESPACE, ROOT, dump_cache, empty, new_token
from tests.chaos.workload import (
    SIDE_NAMESPACE,
    avoiding,
    full_node,
    gang,
    near,
    outside_zone,
    pod,
    preemptor,
    running_gang,
    with_port,
)
from tests.support import make_node, wait_for
from tests.support.devices import DRIVER, claiming, gpus, make_resource_claim, make_slice
from tests.support.quotas import make_quota


class ManualScheduler:
    """A scheduler that does as it is told."""

    def __init__(self, plane):
        empty(plane.api)
        self.api, self._checker, self._revisions = plane.api, Checker("default"), Revisions(plane.etcd.url)

    def create(self, *objects):
        for obj in objects:
            self.api.create(obj)

    def bind(self, name, node, api=None):
        binding = {"metadata": {"name": name}, "target": {"name": node}}
        (api or self.api).request("POST", self.api.path("Pod", name, "default", "binding"), binding)

    def allocate(self, claim, device, *users):
        """`device` is "pool/name", or None to free the claim."""
        status = {}
        if device:
            pool, name = device.split("/")
            results = [{"request": "r0", "driver": DRIVER, "pool": pool, "device": name}]
            uids = {user: self.api.get("Pod", user)["metadata"]["uid"] for user in users}
            reserved = [{"resource": "pods", "name": user, "uid": uid} for user, uid in uids.items()]
            status = {"allocation": {"devices": {"results": results}}, "reservedFor": reserved}
        self.api.replace(self.api.get(CLAIMS, claim) | {"status": status}, "status")

    def evict(self, name):
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
        self.api.set_status("Pod", name, status={"conditions": [condition]})
        self.api.delete("Pod", name)

    def broken(self):
        return [violation[:2] for violation in self._checker.read(self._revisions.new()).violations]

    def unfinished(self):
        return [violation[:2] for violation in self._checker.read(self._revisions.new()).unfinished()]

    def unserved(self, seconds, now):
        return [
            violation[:2] for violation in self._checker.read(self._revisions.new()).unserved(seconds, now)
        ]


@pytest.fixture
def hands(plane):
    return ManualScheduler(plane)


def test_it_loads_none_of_berth():
    script = "import sys, tests.chaos.checker, tests.chaos.history; sys.exit('scheduler' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.mark.parametrize("request_", [{"cpu": "500m"}, {"memory": "512Mi"}, {"example.com/gpu": 1}, {}])
def test_a_node_that_was_overfilled_for_only_a_moment(hands, request_):
    node = make_node("n", cpu=1, memory="1Gi", resources={"example.com/gpu": 2}, pods=9 if request_ else 2)
    hands.create(node, *(pod(name, requests=request_) for name in "abc"))
    hands.bind("a", "n")
    hands.bind("b", "n")
    assert hands.broken() == []
    hands.bind("c", "n")
    hands.api.delete("Pod", "c")
    assert hands.broken() == [("overfilled", "n")]


@pytest.mark.parametrize(
    ("node", "resident", "incoming"),
    [
        (make_node("n", unschedulable=True), {}, {}),
        (make_node("n", taints=["keep=out:NoSchedule"]), {}, {}),
        (make_node("n"), {}, {"nodeSelector": {"disk": "ssd"}}),
        (make_node("n", zone="a"), {}, outside_zone("a")),
        (make_node("n"), with_port(80), with_port(80)),
        (make_node("n"), {"labels": {"app": "x"}}, avoiding("x")),
        (make_node("n"), avoiding("x"), {"labels": {"app": "x"}}),
        (make_node("n", zone="a"), {"labels": {"app": "x"}}, near("y")),
        (make_node("another"), {}, {}),
    ],
)
def test_a_constraint_that_was_broken_at_bind_time(hands, node, resident, incoming):
    hands.create(node, pod("resident", node="n", **resident), pod("incoming", **incoming))
    assert hands.unfinished() == [] or node["metadata"]["name"] != "n"
    hands.bind("incoming", "n")
    hands.api.delete("Pod", "resident")
    assert hands.broken() == [("constraint", "n")]


def test_a_namespace_that_was_over_its_max_for_only_a_moment(hands):
    hands.create(
        make_node("n"), make_quota("default", most={"cpu": 2}), *(pod(name, cpu=1) for name in "abc")
    )
    hands.create(pod("outsider", cpu=1, node="n", namespace=SIDE_NAMESPACE), pod("weightless"))
    for name in ("a", "b", "weightless"):
        hands.bind(name, "n")
    assert (hands.broken(), hands.unfinished()) == ([], [])
    hands.bind("c", "n")
    hands.api.delete("Pod", "c")
    assert hands.broken() == [("over max", "default")]


@pytest.mark.parametrize(
    ("least", "owed", "broken"),
    [
        (2, 2, []),
        (3, 2, [("below min", "full-1")]),
        (2, 1, [("needless eviction", "full-0"), ("needless eviction", "full-1")]),
    ],
)
def test_reclaim_that_takes_a_team_below_its_min_or_serves_a_borrower(hands, least, owed, broken):
    hands.create(make_quota("default", {"cpu": least}), make_quota(SIDE_NAMESPACE, {"cpu": owed}))
    claimant = preemptor("claimant", "p")
    claimant["metadata"]["namespace"] = SIDE_NAMESPACE
    hands.create(*full_node("full", "p"), claimant)
    hands.evict("full-0")
    hands.evict("full-1")
    assert hands.broken() == broken


def test_a_pod_that_fits_or_could_preempt_and_is_left_pending(hands):
    hands.create(make_node("n"), pod("too-big", cpu=5), pod("fits", cpu=4))
    hands.create(*full_node("full", "p"), preemptor("outranks", "p"))
    assert hands.unfinished() == [("left pending", "fits"), ("left pending", "outranks")]


def test_an_unaffected_namespace_that_is_served_late_or_never(hands):
    hands.create(make_node("n"), pod("late"), pod("never"), pod("withdrawn"))
    hands.create(pod("too-big", cpu=5), pod("crowded-out", cpu=4), pod("affected", namespace=SIDE_NAMESPACE))
    assert hands.unserved(60, time.time()) == []
    hands.api.delete("Pod", "withdrawn")
    hands.create(pod("prompt", cpu=1))
    hands.bind("prompt", "n")
    assert hands.unserved(60, time.time() + 100) == [("not served", "late"), ("not served", "never")]
    time.sleep(2)
    hands.bind("late", "n")
    assert hands.unserved(60, time.time() + 100) == [("not served", "never")]
    hands.api.delete("Pod", "late")
    assert ("not served", "late") in hands.unserved(1, time.time())


def test_an_eviction_too_many_and_one_for_a_pod_that_is_gone(hands):
    hands.create(*full_node("n", "p"), preemptor("high", "p"))
    hands.evict("n-0")
    hands.evict("n-1")
    assert hands.broken() == []
    hands.evict("n-2")
    hands.api.delete("Pod", "high")
    hands.evict("n-3")
    assert hands.broken() == [("needless eviction", "n-2"), ("needless eviction", "n-3")]


def test_a_gang_that_is_left_pending_or_holds_part_of_its_room(hands):
    hands.create(make_node("n"), *gang("g", 2), *gang("too-big", 5))
    assert hands.unfinished() == [("left pending", "default/g")]
    hands.bind("g-0", "n")
    assert hands.unfinished() == [("partial gang", "default/g")]
    hands.bind("g-1", "n")
    assert hands.unfinished() == []
    hands.api.set_status("Pod", "too-big-0", status={"nominatedNodeName": "n"})
    assert hands.unfinished() == [("partial gang", "default/too-big")]


def test_an_eviction_that_leaves_part_of_a_gang_running(hands):
    hands.create(*running_gang("g", "pool"), preemptor("p", "pool"))
    hands.evict("g-0")
    hands.bind("p", "g-node-0")
    assert hands.unfinished() == [("broken gang", "default/g")]
    for i in (1, 2, 3):
        hands.evict(f"g-{i}")
    assert (hands.unfinished(), hands.broken()) == ([], [])


def with_claims(*names):
    return [obj for n in names for obj in (make_resource_claim(n), pod(n, resourceClaims=claiming(n)))]


def test_a_device_that_was_in_two_allocations_for_only_a_moment(hands):
    hands.create(make_node("n"), make_slice("n", gpus(2)), *with_claims("a", "b", "c"))
    hands.allocate("a", "n/gpu-0")
    hands.allocate("a", None)
    hands.allocate("b", "n/gpu-0")
    hands.allocate("b", "n/gpu-0", "b")
    hands.allocate("a", "n/gpu-1")
    assert hands.broken() == []
    hands.allocate("c", "n/gpu-0")
    hands.allocate("c", None)
    assert hands.broken() == [("device given twice", f"{DRIVER}/n/gpu-0")]


def test_a_device_that_is_held_for_nobody_a_pending_pod_or_one_that_is_gone(hands):
    hands.create(make_node("n"), make_slice("n", gpus(1)), *with_claims("a"))
    leaked, pending = ("device leaked", "default/a"), ("left pending", "a")
    hands.allocate("a", "n/gpu-0")
    assert hands.unfinished() == [leaked, pending]
    hands.allocate("a", "n/gpu-0", "a")
    assert hands.unfinished() == [leaked, pending]
    hands.bind("a", "n")
    assert (hands.broken(), hands.unfinished()) == ([], [])
    hands.api.delete("Pod", "a")
    assert hands.unfinished() == [leaked]
    hands.allocate("a", None)
    assert hands.unfinished() == []


@pytest.mark.parametrize("given", [(None,), ("n/gpu-0", "other"), ("far/gpu-0", "a")])
def test_a_pod_that_is_bound_without_its_device(hands, given):
    hands.create(*(obj for n in ("n", "far") for obj in (make_node(n), make_slice(n, gpus(1)))))
    hands.create(*with_claims("a"), pod("other", node="n"))
    hands.allocate("a", *given)
    hands.bind("a", "n")
    assert hands.broken() == hands.unfinished() == [("device missing", "a")]


def test_a_pod_is_left_pending_only_if_a_device_is_free(hands):
    hands.create(make_node("n"), make_slice("n", gpus(1)), *with_claims("a", "b"))
    assert hands.unfinished() == [("left pending", "a"), ("left pending", "b")]
    hands.allocate("a", "n/gpu-0", "a")
    hands.bind("a", "n")
    assert hands.unfinished() == []


def test_a_write_before_taking_the_lease_and_after_losing_it(hands, plane, records):
    audit, writes = Audit(records), []
    (name, first), (_, second) = (
        (account, Api(plane.server, ca_file=plane.credentials.ca_file, token=token))
        for account, token in (new_token(plane.api), new_token(plane.api))
    )
    hands.create(*(pod(name) for name in ("early", "lawful", "late")))
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    hands.bind("early", "n", first)
    held = first.create(lease | {"metadata": {"name": "berth", "namespace": NAMESPACE}})
    hands.bind("lawful", "n", first)
    second.replace(held | {"spec": {"holderIdentity": "second"}})
    hands.bind("late", "n", first)
    plane.api.delete(LEASES, "berth", NAMESPACE)
    wait_for(lambda: writes.extend(audit.new()) or len(writes) == 5, "the audit log")
    found = [(v.subject.rpartition(":")[2], v.detail.split("/")[6]) for v in writes_without_the_lease(writes)]
    assert found == [(name, "early"), (name, "late")]


def test_a_cache_that_is_stale_or_holds_an_assumed_pod(hands, plane):
    hands.create(make_node("n"), pod("running", cpu=1, node="n"), pod("foreign", schedulerName="other"))
    berth = plane.start_berth("--leader-elect=false")
    try:
        dump = dump_cache(berth)
    finally:
        berth.kill()

    def differences(dump):
        return [v.subject for v in cache_differences(dump, hands.api.list("Node"), hands.api.list("Pod"))]

    assert differences(dump) == []
    assert differences([dump[0], dump[1] | {"assumed": ["uid"]}]) == ["assumed"]
    assert differences([dump[0] | {"requested": dump[0]["requested"] | {"cpu": 0}}, dump[1]]) == ["node n"]
    hands.api.delete("Pod", "running")
    hands.create(pod("running", cpu=1, node="n"), make_node("new"), pod("unseen"))
    assert differences(dump) == ["node n", "node new", "pending"]
