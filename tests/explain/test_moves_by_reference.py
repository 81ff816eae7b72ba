"""`berth explain`'s moves on small random clusters, beside a plain search through every possibility.

`--rounds N` tries N times as many clusters, `--seed` others, and `-s` shows how many answers were missed.
"""

import json
import random
from collections import Counter
from itertools import combinations, product
from typing import NamedTuple

from tests.support import make_node, make_pod
from tests.support.engine import away_from, budget, pod_term
from tests.support.gangs import LABEL, make_group
from tests.support.movable_pods import GPU, STORED, make_owned_metadata

CLUSTERS = 120
MOST_MOVES = 4


class Node(NamedTuple):
    name: str
    gpus: int
    cpu: int
    disk: str


class Pod(NamedTuple):
    name: str
    gpus: int
    cpu: int
    app: str = "big"
    disk: str = ""
    is_solitary: bool = False
    is_owned: bool = False


def is_feasible(pod, node, places):
    there = [other for other, at in places.items() if at == node]
    return (
        pod.gpus + sum(other.gpus for other in there) <= node.gpus
        and pod.cpu + sum(other.cpu for other in there) <= node.cpu
        and pod.disk in ("", node.disk)
        and not any(other.app == pod.app and (other.is_solitary or pod.is_solitary) for other in there)
    )


def can_place_all(pods, nodes, places):
    """Every way to put the pods on the nodes, as the places of all pods."""
    if not pods:
        yield places
    for node in nodes if pods else ():
        if is_feasible(pods[0], node, places):
            yield from can_place_all(pods[1:], nodes, places | {pods[0]: node})


def can_evict(pods, allowed):
    apps = Counter(pod.app for pod in pods)
    return all(pod.is_owned for pod in pods) and all(apps[app] <= most for app, most in allowed.items())


def find_fewest_moves(nodes, places, members, allowed):
    """With each moved pod on whichever node suits best, of those that no pod leaves."""
    for size in range(1, MOST_MOVES + 1):
        for pods in combinations(places, size):
            targets = [node for node in nodes if node not in map(places.get, pods)]
            rest = {pod: node for pod, node in places.items() if pod not in pods}
            ends = can_place_all(pods, targets, rest) if can_evict(pods, allowed) else ()
            if any(any(can_place_all(members, nodes, end)) for end in ends):
                return size
    return None


def generate_cluster(rng):
    """One in which the members do not fit."""
    while True:
        nodes = [Node(f"n{i}", rng.choice([4, 8, 8]), 16, rng.choice("ab")) for i in range(rng.randint(3, 5))]
        places = {}
        for i, node in product(range(3), nodes):
            sizes = rng.randint(0, 4), rng.randint(1, 6)
            rules = rng.choice(["", "", "", node.disk]), rng.random() < 0.2, rng.random() < 0.85
            pod = Pod(f"{node.name}-{i}", *sizes, rng.choice("xyz"), *rules)
            if rng.random() < 0.65 and is_feasible(pod, node, places):
                places[pod] = node
        sizes = rng.randint(4, 8), rng.randint(1, 12)
        members = [Pod(f"big-{i}", *sizes) for i in range(rng.choice([1, 1, 2, 2, 3]))]
        if places and not any(can_place_all(members, nodes, places)):
            return nodes, places, members, {"x": rng.randint(0, 2)}


def make_manifests(nodes, places, members, allowed):
    objects = [make_node(n.name, cpu=n.cpu, resources={GPU: n.gpus}, labels={"disk": n.disk}) for n in nodes]
    objects += [budget(app, {"app": app}, most, observedGeneration=1) for app, most in allowed.items()]
    objects.append(make_group("big", len(members)))
    for pod in (*places, *members):
        is_member = pod in members and len(members) > 1
        manifest = make_pod(
            pod.name,
            cpu=pod.cpu,
            requests={GPU: pod.gpus} if pod.gpus else {},
            node=places[pod].name if pod in places else None,
            labels={"app": pod.app} | ({LABEL: "big"} if is_member else {}),
            metadata=make_owned_metadata(pod.name) if pod.is_owned else STORED,
            nodeSelector={"disk": pod.disk} if pod.disk else {},
            affinity=away_from(pod_term(pod.app)) if pod.is_solitary else {},
        )
        objects.append(manifest)
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def check_suggestion(change, nodes, places, members, allowed):
    named = {each.name: each for each in (*nodes, *places)}
    assert can_evict([named[move["name"]] for move in change["moves"]], allowed)
    places = dict(places)
    for move in change["moves"]:
        pod, target = named[move["name"]], named[move["to"]]
        assert places.pop(pod).name == move["from"]
        assert move["from"] in change["cordon"]
        assert move["to"] not in change["cordon"]
        assert is_feasible(pod, target, places)
        places[pod] = target
    assert any(can_place_all(members, nodes, places))


def test_every_offer_is_valid_and_few_are_missed(run, write, pytestconfig):
    rng, counts = random.Random(pytestconfig.getoption("seed")), Counter()
    for _ in range(CLUSTERS * pytestconfig.getoption("rounds")):
        cluster = generate_cluster(rng)
        path = write(make_manifests(*cluster), "cluster.json")
        changes = run("explain", "big-0", "-f", path, "-o", "json").json["changes"]
        change = next((each for each in changes if "moves" in each), None)
        if change:
            check_suggestion(change, *cluster)
        if fewest := find_fewest_moves(*cluster):
            counts["possible"] += 1
            counts["missed"] += change is None
            counts["longer"] += change is not None and len(change["moves"]) > fewest
    print(dict(counts))
    assert counts["possible"] >= CLUSTERS // 10
    assert counts["missed"] <= counts["possible"] * 0.1
