"""Does what `berth explain` says to a real cluster, with its controllers and `berth run`.

Each scene is built anew for each change on offer. `--rounds N` tries N seeds, from `--seed` on.
"""

import copy
import json
import random
import re
from itertools import count

import pytest

from scheduler.sandbox.api import identify
from tests.support import gangs, make_container, make_deployment, make_node, make_pod, quotas, wait_for
from tests.support.engine import (
    HOSTNAME,
    REQUIRED,
    away_from,
    expression,
    manifest,
    node_terms,
    pod_term,
    spread,
)
from tests.support.movable_pods import GPU, make_gpu_node
from tests.support.quota_cluster import make_configuration

PORT = [make_container(ports=[{"containerPort": 80, "hostPort": 80}])]


class Scenario:
    """Its names are its own, so that news of an earlier scene cannot be taken for its."""

    def __init__(self, cluster, name):
        self.cluster, self.api, self.name = cluster, cluster.api, name
        self.waiting = []
        self._made = []
        cluster.create(*(manifest("v1", "Namespace", each, namespace=None) for each in (name, f"{name}-b")))

    def create(self, *objects):
        self._made += self.cluster.create(*objects)

    def node(self, number, make=make_node, **fields):
        self.create(make(f"{self.name}-n{number}", **fields))
        return f"{self.name}-n{number}"

    def replica(self, name, node, **pod):
        """A ReplicaSet adopts it, so its replacement is the scheduler's to place."""
        pod |= {"namespace": self.name, "terminationGracePeriodSeconds": 1}
        labels = {"app": name, "role": "replica"}
        self.create(make_pod(name, node=node, labels=labels, **pod))
        self.create(make_deployment(name, 1, labels=labels, **pod) | {"kind": "ReplicaSet"})

    def wait(self, size=1, labels=None, **pod):
        """The pod to explain, or its gang."""
        if size > 1:
            group = gangs.make_group("big", size)
            self.create(group | {"metadata": {"name": "big", "namespace": self.name}})
            labels = {gangs.LABEL: "big"}
        self.waiting = [make_pod(f"big-{i}", namespace=self.name, labels=labels, **pod) for i in range(size)]

    def start(self):
        def is_settled():
            pods = self.api.list("Pod", self.name, labelSelector="role=replica")
            budgets = self.api.list("policy/v1/PodDisruptionBudget", self.name)
            return all(p["metadata"].get("ownerReferences") and is_running(p) for p in pods) and all(
                each["status"].get("currentHealthy") == len(pods) for each in budgets
            )

        wait_for(is_settled, "the replicas to run")
        self.cluster.create(*self.waiting)
        self.cluster.wait_pending("big-0", self.name)

    def clear(self):
        for obj in reversed(self._made):
            if obj["kind"] != "Pod":
                self.api.delete(*identify(obj))
        for namespace in (self.name, f"{self.name}-b"):
            path = self.api.path("Pod", None, namespace)
            self.api.request("DELETE", path, query={"gracePeriodSeconds": "0"})


def is_running(pod):
    return pod["status"]["phase"] == "Running"


def create_fragmentation(scene, rng, size=1):
    nodes = [scene.node(i, make_gpu_node) for i in range(rng.randint(4, 5))]
    for i, node in enumerate(nodes):
        scene.replica(f"r{i}", node, cpu=rng.randint(1, 9), requests={GPU: rng.randint(1, 3)})
    for i, node in enumerate(rng.sample(nodes, rng.randint(0, 2))):
        scene.replica(f"s{i}", node, requests={GPU: 1})
    spec = {"selector": {"matchLabels": {"role": "replica"}}, "maxUnavailable": rng.randint(3, 4)}
    scene.create(manifest("policy/v1", "PodDisruptionBudget", "b", namespace=scene.name, spec=spec))
    scene.wait(size, requests={GPU: 8})


def create_gang_fragmentation(scene, rng):
    create_fragmentation(scene, rng, 2)


def create_blocked_nodes(scene, rng):
    taint = rng.choice(["a:NoSchedule", "a=b:NoSchedule", "c=d:NoExecute"])
    scene.node(0, labels={"disk": "ssd"}, taints=[taint])
    scene.node(1, labels={"disk": "ssd"}, unschedulable=True)
    scene.node(2, labels=rng.choice([{}, {"disk": "hdd"}]))
    scene.wait(nodeSelector={"disk": "ssd"})


def create_unmet_selector(scene, rng):
    scene.node(0, labels=rng.choice([{}, {"disk": "hdd"}]))
    terms = node_terms({"matchExpressions": [expression("disk", "In", "nvme", "ssd")]})
    scene.wait(cpu=rng.randint(2, 4), affinity=terms)


def create_port_conflict(scene, rng):
    node = scene.node(0, cpu=rng.randint(1, 4))
    scene.create(make_pod("there", namespace=scene.name, node=node, containers=PORT))
    scene.wait(containers=PORT)


def create_anti_affinity_conflict(scene, rng):
    scene.replica("db", scene.node(0), cpu=1)
    scene.node(1, cpu=1)
    scene.wait(cpu=rng.randint(2, 3), affinity=away_from(pod_term("db")))


def create_spread_conflict(scene, rng):
    scene.node(0)
    scene.wait(labels={"app": "web"}, topologySpreadConstraints=[spread("web", rng.choice(["rack", "row"]))])


def create_rack_fragmentation(scene, rng):
    size = rng.randint(2, 3)
    for i in range(size):
        scene.node(i, labels={"rack": f"r{i}"})
    scene.wait(size, cpu=4, metadata={"annotations": {gangs.REQUIRED_TOPOLOGY: "rack"}})


def create_exhausted_quota(scene, rng):
    scene.create(quotas.make_quota(scene.name, most={GPU: rng.randint(1, 3)}))
    scene.node(0, make_gpu_node)
    scene.wait(requests={GPU: rng.randint(4, 8)})


def create_borrowing_team(scene, rng):
    other = f"{scene.name}-b"
    scene.create(quotas.make_quota(scene.name, {GPU: 1}), quotas.make_quota(other, {GPU: 0}))
    node = scene.node(0, make_gpu_node)
    scene.create(make_pod("borrower", namespace=other, node=node, requests={GPU: 8}))
    scene.wait(requests={GPU: rng.randint(2, 8)})


# Each scene, and the steps that it must be offered whatever the seed.
SCENES = {
    create_fragmentation: "move add lower",
    create_gang_fragmentation: "move add",
    create_blocked_nodes: "tolerate drop_selector uncordon untaint label",
    create_unmet_selector: "drop_affinity label",
    create_port_conflict: "drop_port add",
    create_anti_affinity_conflict: "soften_affinity move add lower",
    create_spread_conflict: "soften_spread",
    create_rack_fragmentation: "soften_topology add",
    create_exhausted_quota: "raise_quota lower",
    create_borrowing_team: "raise_quota add",
}
TAINT = r"([^=:]+)=?([^:]*):(\w+)"
STEPS = {
    "move": r"move \S+ from \S+ to \S+",
    "add": r"add (a|\d+) nodes? like (\S+)(?: in \S+)?",
    "lower": r"lower the (\S+) request to (\S+)",
    "tolerate": f"tolerate {TAINT}",
    "drop_selector": r"drop (\S+)=\S+ from the nodeSelector",
    "drop_affinity": "drop the required node affinity",
    "drop_port": "drop the hostPort",
    "soften_affinity": "make the pod (anti-)?affinity preferred, not required",
    "soften_spread": r"set the spread over (\S+) to ScheduleAnyway",
    "soften_topology": r"make the gang's topology (\S+) preferred, not required",
    "raise_quota": r"raise the (min|max) of ElasticQuota (\S+)/(\S+) to (\S+) (\S+)",
    "uncordon": r"uncordon (\S+)",
    "untaint": rf"remove the taint {TAINT} from (\S+)",
    "label": r"label (\S+) (\S+)=(\S+)",
}


class Operator:
    """Has a method for each sort of step, and knows only what the output says."""

    def __init__(self, scene):
        self.scene, self.api = scene, scene.api
        self.pods = copy.deepcopy(scene.waiting)
        self.specs = [pod["spec"] for pod in self.pods]

    def follow(self, change):
        """Returns the sorts of step."""
        sorts = set()
        for step in change["steps"]:
            ((sort, match),) = ((k, m) for k, text in STEPS.items() if (m := re.fullmatch(text, step)))
            if sort != "move":
                getattr(self, sort)(*match.groups())
            sorts.add(sort)
        if "move" in sorts:
            self.move(change)
        if self.pods != self.scene.waiting:
            for pod in self.pods:
                self.api.delete(*identify(pod))
            self.scene.cluster.create(*self.pods)
        return sorts

    def move(self, change):
        for node in change["cordon"]:
            self.api.patch("Node", node, body={"spec": {"unschedulable": True}})
        for move in change["moves"]:
            self.evict(move["name"], move["namespace"], move["from"])
        for node in change["cordon"]:
            self.uncordon(node)

    def evict(self, name, namespace, source):
        old = self.api.get("Pod", name, namespace)
        assert old["spec"]["nodeName"] == source
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
        path = f"/api/v1/namespaces/{namespace}/pods/{name}/eviction"
        self.scene.cluster.kubectl("create", "--raw", path, "-f", "-", stdin=eviction)

        def is_replaced():
            pods = self.api.list("Pod", namespace, labelSelector=f"app={old['metadata']['labels']['app']}")
            return pods and all(is_running(pod) and pod["metadata"]["name"] != name for pod in pods)

        wait_for(is_replaced, f"the replacement of {name} to run")

    def add(self, number, like):
        model = self.api.get("Node", like)
        for i in range(1 if number == "a" else int(number)):
            name = f"{like}-copy{i}"
            metadata = {"name": name, "labels": model["metadata"]["labels"] | {HOSTNAME: name}}
            self.scene.create(model | {"metadata": metadata})

    def lower(self, resource, amount):
        for spec in self.specs:
            for amounts in spec["containers"][0]["resources"].values():
                amounts.update({key: amount for key in amounts if key == resource.lower()})

    def tolerate(self, key, value, effect):
        for spec in self.specs:
            spec["tolerations"] = [{"key": key, "value": value, "effect": effect}]

    def drop_selector(self, key):
        for spec in self.specs:
            del spec["nodeSelector"][key]

    def drop_affinity(self):
        for spec in self.specs:
            del spec["affinity"]["nodeAffinity"]

    def drop_port(self):
        for spec in self.specs:
            del spec["containers"][0]["ports"][0]["hostPort"]

    def soften_affinity(self, anti):
        for spec in self.specs:
            rules = spec["affinity"]["podAntiAffinity" if anti else "podAffinity"]
            terms = [{"weight": 100, "podAffinityTerm": term} for term in rules.pop(REQUIRED)]
            rules["preferredDuringSchedulingIgnoredDuringExecution"] = terms

    def soften_spread(self, key):
        for spec in self.specs:
            (rule,) = (each for each in spec["topologySpreadConstraints"] if each["topologyKey"] == key)
            rule["whenUnsatisfiable"] = "ScheduleAnyway"

    def soften_topology(self, key):
        for pod in self.pods:
            pod["metadata"]["annotations"] = {gangs.PREFERRED_TOPOLOGY: key}

    def raise_quota(self, field, namespace, name, amount, resource):
        self.api.patch(quotas.ELASTIC_QUOTA, name, namespace, body={"spec": {field: {resource: amount}}})

    def uncordon(self, node):
        self.api.patch("Node", node, body={"spec": {"unschedulable": False}})

    def untaint(self, key, value, effect, node):
        taints = self.api.get("Node", node)["spec"]["taints"]
        kept = [each for each in taints if (each["key"], each["effect"]) != (key, effect)]
        self.api.patch("Node", node, body={"spec": {"taints": kept}})

    def label(self, node, key, value):
        self.api.patch("Node", node, body={"metadata": {"labels": {key: value}}})


@pytest.fixture
def crds(cluster):
    cluster.kubectl("apply", "-f", gangs.CRD, "-f", quotas.CRD)
    cluster.plane.wait_for_crds()
    yield
    cluster.kubectl("delete", "customresourcedefinitions", "--all")


@pytest.mark.usefixtures("crds", "kubelet", "controller_manager")
def test_each_change_on_offer_gets_the_pod_bound(cluster, start_berth, run, write, pytestconfig):
    config = "--config", write(make_configuration())
    start_berth(*config)
    first, names = pytestconfig.getoption("seed"), (f"s{i}" for i in count())

    def follow(build, seed, number):
        """Returns the sorts of step in that change, and how many changes there are."""
        scene = Scenario(cluster, next(names))
        build(scene, random.Random(seed))
        scene.start()
        arguments = "--kubeconfig", cluster.plane.kubeconfig, "-o", "json"
        changes = run("explain", f"{scene.name}/big-0", *config, *arguments).json["changes"]
        print(build.__name__, seed, changes[number])
        sorts = Operator(scene).follow(changes[number])
        for pod in scene.waiting:
            cluster.wait_bound(pod["metadata"]["name"], scene.name)
        scene.clear()
        return sorts, len(changes)

    assert set(" ".join(SCENES.values()).split()) == set(STEPS)
    for seed in range(first, first + pytestconfig.getoption("rounds")):
        for build, expected in SCENES.items():
            sorts, offered = follow(build, seed, 0)
            for number in range(1, offered):
                sorts |= follow(build, seed, number)[0]
            assert sorts >= set(expected.split()), (build.__name__, seed)
