"""The teams' incremental totals equal a count from scratch."""

import random

import pytest

from scheduler.plugins.quota.tracker import QuotaTracker
from tests.support.device_cluster import gpu_nodes
from tests.support.devices import choice, claiming, make_resource_claim
from tests.support.engine import TERMINATING, edited
from tests.support.in_process import parse_object
from tests.support.team_cluster import QuotaHarness, job, quota

DEVICES = "gpu.deviceclass.resource.k8s.io/devices"


@pytest.mark.parametrize("seed", range(5))
def test_staying_usage_follows_evictions_nominations_and_shared_claims(seed):
    rng = random.Random(seed)
    claims = [make_resource_claim(f"claim{i}", choice(i + 1), namespace="a") for i in range(3)]
    harness = QuotaHarness(*gpu_nodes(8), quota("a", {DEVICES: 0}), *claims)
    cluster, usage = harness.cluster, harness.cluster.get_index(QuotaTracker).usage
    for step in range(80):
        pod = rng.choice([None, *cluster.pods.values()])
        action = rng.choice(["add", "add", "evict", "spare", "terminate", "delete"]) if pod else "add"
        if action == "add":
            fields = {"node": "n0"} if rng.random() < 0.8 else {}
            harness.put(job(f"a{step}", 0, resourceClaims=claiming(f"claim{rng.randrange(3)}"), **fields))
            if not fields:
                cluster.nominate(parse_object(harness.manifests[f"a{step}"]), "n0")
        elif action == "evict":
            cluster.evicting.add(pod.uid)
        elif action == "spare":
            cluster.evicting.discard(pod.uid)
        elif action == "terminate":
            harness.put(edited(harness.manifests[pod.name], metadata=TERMINATING))
        else:
            harness.remove(pod.name)
        staying = [
            each
            for each in cluster.pods.values()
            if not each.terminating and each.uid not in cluster.evicting
        ]
        users = [each.devices.claims[0].claim for each in (*cluster.pods.values(), *cluster.all_nominees())]
        names = [each.devices.claims[0].claim for each in staying]
        expected = sum((int(name[-1]) + 1) / users.count(name) for name in names)
        actual = usage.staying(["a"])["a"]
        assert (actual.get("pods", 0), actual.get(DEVICES, 0)) == (
            len(staying),
            pytest.approx(expected, abs=1e-9),
        )
    assert cluster.all_nominees()
