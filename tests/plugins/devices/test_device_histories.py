"""Through random changes, the index's answer on every node equals that of trying every set of devices."""

import itertools
import random
from collections import Counter

import pytest

from tests.support import make_node
from tests.support.device_cluster import DeviceHarness, with_claim
from tests.support.devices import DRIVER, attribute, choice, make_device, make_slice
from tests.support.engine import ZONE, expression

MODELS = {f"{attribute('model')} == '{model}'": model for model in "ab"}
COUNTER_TOTAL, CAPACITY = 3, 4


def value(device, name):
    return next(iter(device["attributes"][name].values()))


def amount(counters):
    return int(counters["n"]["value"])


class History:
    def __init__(self, seed):
        self.rng, self.harness = random.Random(seed), DeviceHarness(seed=seed)
        self.is_intricate = seed % 2
        self.zones, self.slices, self.pods = {}, {}, 0

    def device(self, name):
        rng = self.rng
        device = make_device(name, {"model": rng.choice("ab"), "root": rng.randrange(2)})
        kind = rng.randrange(8) if self.is_intricate else -1
        if kind == 0:
            device |= {"allowMultipleAllocations": True, "capacity": {"n": {"value": str(CAPACITY)}}}
        elif kind in (1, 2):
            device["consumesCounters"] = [{"counterSet": "s", "counters": {"n": {"value": str(kind)}}}]
        elif rng.random() < 0.1:
            device["taints"] = [{"key": "k", "effect": "NoSchedule"}]
        return device

    def change(self):
        rng, harness, name = self.rng, self.harness, f"n{self.rng.randrange(5)}"
        match rng.randrange(8):
            case 0 | 1:
                self.zones[name] = rng.choice("xy")
                harness.put(make_node(name, zone=self.zones[name]))
            case 2 if name in self.zones and len(self.zones) > 1:
                del self.zones[name]
                harness.delete(make_node(name))
            case 3 | 4 | 5:
                self.publish(rng.choice([name, name, name, "x", "y"]))
            case 6 if name in self.slices:
                harness.delete(self.slices.pop(name))
            case 7 if harness.manifests:
                harness.remove(rng.choice(sorted(harness.manifests)))
                harness.release_claims()

    def publish(self, pool):
        is_local = pool.startswith("n")
        reach = {
            "nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": [expression(ZONE, "In", pool)]}]}
        }
        devices = [self.device(f"d{i}") for i in range(self.rng.randint(1, 4 if is_local else 2))]
        sets = [{"name": "s", "counters": {"n": {"value": str(COUNTER_TOTAL)}}}]
        self.slices[pool] = make_slice(
            pool if is_local else None, devices, pool=pool, sharedCounters=sets, **{} if is_local else reach
        )
        self.harness.put(self.slices[pool])

    def choice(self):
        rng = self.rng
        share = {"capacity": {"requests": {"n": "2"}}} if self.is_intricate and rng.random() < 0.15 else {}
        return choice(rng.choice([1, 1, 2]), *rng.sample(sorted(MODELS), rng.randrange(2)), **share)

    def claim(self):
        """Few distinct ones, so that remembered answers are used."""
        rng, self.rng = self.rng, random.Random(self.rng.randrange(12))
        requests = [
            [self.choice(), self.choice()] if self.rng.random() < 0.3 else self.choice()
            for _ in range(self.rng.randint(1, 2))
        ]
        kind = self.rng.choice([None, None, None, "matchAttribute", "distinctAttribute"])
        self.rng = rng
        return requests, kind

    def uses(self):
        """By (pool, device): the share that each allocation holds, or None for all of it."""
        uses = {}
        for claim in self.harness.claims.values():
            for each in claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ()):
                share = int(each["consumedCapacity"]["n"]) if "shareID" in each else None
                uses.setdefault((each["pool"], each["device"]), []).append(share)
        return uses

    def answers(self, node, requests, kind):
        """Every valid allocation, as a sorted list of "pool/device"."""
        pools = [pool for pool in (node, self.zones[node]) if pool in self.slices]
        devices = {(pool, d["name"]): d for pool in pools for d in self.slices[pool]["spec"]["devices"]}

        def sets(request):
            for each in request if isinstance(request, list) else [request]:
                models = [MODELS[selector["cel"]["expression"]] for selector in each.get("selectors", ())]
                asked = int(each.get("capacity", {}).get("requests", {}).get("n", 0))
                suited = [
                    (key, asked or CAPACITY)
                    for key, d in devices.items()
                    if "taints" not in d
                    and models in ([], [value(d, "model")])
                    and (not asked or "capacity" in d)
                ]
                yield from itertools.combinations_with_replacement(suited, each["count"])

        uses = self.uses()
        for combination in itertools.product(*(list(sets(request)) for request in requests)):
            picks = [pick for picks in combination for pick in picks]
            roots = [value(devices[key], "root") for key, _ in picks]
            distinct = {None: len(set(roots)), "matchAttribute": 1, "distinctAttribute": len(roots)}[kind]
            if len(set(roots)) == distinct and self.is_within_bounds(picks, devices, uses):
                yield sorted("/".join(key) for key, _ in picks)

    def is_within_bounds(self, picks, devices, uses):
        for key, times in Counter(key for key, _ in picks).items():
            held = uses.get(key, [])
            if "capacity" not in devices[key]:
                if held or times > 1:
                    return False
            elif None in held or sum(held) + sum(share for k, share in picks if k == key) > CAPACITY:
                return False
        picked = {key for key, _ in picks}
        for pool in {pool for pool, name in picked if "consumesCounters" in devices[pool, name]}:
            active = (d for key, d in devices.items() if key[0] == pool and (key in picked or key in uses))
            if (
                sum(amount(c["counters"]) for d in active for c in d.get("consumesCounters", ()))
                > COUNTER_TOTAL
            ):
                return False
        return True


@pytest.mark.parametrize("seed", range(12))
def test_feasible_nodes_and_allocations_agree_with_trying_everything(seed):
    history, verdicts = History(seed), Counter()
    harness = history.harness
    for step in range(200):
        history.change()
        requests, kind = history.claim()
        claim, pod = with_claim(f"p{step}", *requests, constraints=[{kind: f"{DRIVER}/root"}] if kind else [])
        harness.put(claim)
        answers = {node: list(history.answers(node, requests, kind)) for node in history.zones}
        feasible = sorted(node for node, found in answers.items() if found)
        assert harness.feasible(pod) == feasible, step
        verdicts[bool(feasible)] += 1
        if feasible and history.rng.random() < 0.3:
            harness.put(pod)
            assert harness.settle() == {f"p{step}": 1}
            node = harness.manifests[f"p{step}"]["spec"]["nodeName"]
            assert sorted(harness.devices()[f"p{step}"]) in answers[node]
    assert min(verdicts[True], verdicts[False]) > 10
