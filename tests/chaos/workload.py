"""A seeded cluster, and a backlog larger than it holds, so that any room given away twice is taken twice."""

from tests.chaos.checker import GROUP_LABEL
from tests.support import make_container, make_node, make_pod
from tests.support.devices import (
    choice,
    claiming,
    from_template,
    gpus,
    make_claim_template,
    make_device_class,
    make_resource_claim,
    make_slice,
)

SIDE_NAMESPACE = "side"
TEAMS = ("borrower", "owner")
HIGH = "chaos-high"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_ZONES = ("a", "b", "c")
_LINKS = "link.example.com"
DEVICE_CLASSES = (make_device_class(), make_device_class("link", f"device.driver == '{_LINKS}'"))


def pod(name, **fields):
    """With no grace, a deletion needs no kubelet."""
    return make_pod(name, terminationGracePeriodSeconds=0, **fields)


def reserved_node(name, pool):
    """Only pods made `within` the pool go there."""
    return make_node(name, labels={"pool": pool}, taints=["pool=yes:NoSchedule"])


def within(pool):
    return {"nodeSelector": {"pool": pool}, "tolerations": [{"key": "pool", "operator": "Exists"}]}


def full_node(name, pool):
    return [reserved_node(name, pool), *(pod(f"{name}-{i}", cpu=1, node=name) for i in range(4))]


def preemptor(name, pool, cpu=2):
    return pod(name, cpu=cpu, priorityClassName=HIGH, **within(pool))


def gang(name, size, **fields):
    """The PodGroup, then its members."""
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": name}}
    members = (pod(f"{name}-{i}", labels={GROUP_LABEL: name}, **{"cpu": 1} | fields) for i in range(size))
    return [group | {"spec": {"minMember": size}}, *members]


def running_gang(name, pool, **fields):
    """Two nodes of the pool, then a gang that fills them."""
    group, *members = gang(name, 4, cpu=2, **within(pool), **fields)
    for i, member in enumerate(members):
        member["spec"]["nodeName"] = f"{name}-node-{i % 2}"
    return [*(reserved_node(f"{name}-node-{i}", pool) for i in range(2)), group, *members]


def avoiding(app):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "kubernetes.io/hostname"}
    return {"labels": {"app": app}, "affinity": {"podAntiAffinity": {_REQUIRED: [term]}}}


def near(app):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "topology.kubernetes.io/zone"}
    return {"affinity": {"podAffinity": {_REQUIRED: [term]}}}


def outside_zone(zone):
    rule = {"key": "topology.kubernetes.io/zone", "operator": "NotIn", "values": [zone]}
    return {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}}}


def with_port(port, cpu="500m"):
    return {"containers": [make_container(cpu=cpu, ports=[{"containerPort": port, "hostPort": port}])]}


class Burst:
    """`setting` comes first, then the `backlog`. The `preemptors` arrive together with the fault.

    Pods with claims come and go in two `turnovers`, each the names that leave and the pods that arrive.
    """

    def __init__(self, rng, nodes):
        self.setting = [
            make_node(f"node-{i}", zone=_ZONES[i % 3], resources={"example.com/gpu": i % 2})
            for i in range(nodes)
        ]
        self.setting += [
            make_node("cordoned", unschedulable=True),
            make_node("tainted", taints=["keep=out:NoSchedule"]),
        ]
        self.setting += [
            pod(f"anchor-{zone}", labels={"app": f"anchor-{zone}"}, node=f"node-{i}")
            for i, zone in enumerate(_ZONES)
        ]
        contested = 2 + nodes // 12
        for i in range(contested):
            self.setting += full_node(f"contested-{i}", "contested")
        self.preemptors = [preemptor(f"preemptor-{i}", "contested") for i in range(contested)]
        self.setting += running_gang("outranked", "outranked")
        self.preemptors.append(preemptor("gang-breaker", "outranked", cpu=1))
        batches = [[pod(f"pod-{i}", **_shape(rng))] for i in range(7 * nodes)]
        for i in range(nodes // 4):
            group, *members = gang(f"gang-{i}", rng.randint(3, 6))
            self.setting.append(group)
            batches.append(members)
        batches += self._with_devices(rng, nodes)
        rng.shuffle(batches)
        self.backlog = [each for batch in batches for each in batch]

    def _with_devices(self, rng, nodes):
        """Adds to the setting, and returns batches for the backlog, which want more devices than exist."""
        self.setting += [make_slice(f"node-{i}", gpus(2)) for i in range(0, nodes, 2)]
        self.setting.append(make_slice(None, gpus(2), pool="fabric", driver=_LINKS, allNodes=True))
        self.setting.append(make_claim_template("one-gpu"))
        shared = [f"shared-{i}" for i in range(nodes // 10)]
        self.setting += [make_resource_claim(name) for name in shared]
        self.setting += [make_resource_claim(f"link-{i}", choice(of="link")) for i in range(3)]

        def user(name):
            own = rng.random() < 0.4
            if own:
                self.setting.append(make_resource_claim(name, choice(rng.randint(1, 2))))
            others = [
                from_template("one-gpu"),
                claiming(rng.choice(shared)),
                claiming(f"link-{rng.randrange(3)}"),
            ]
            # One that needs no CPU waits for nothing but devices.
            size = rng.choice([{}, {"cpu": "250m"}])
            return pod(name, resourceClaims=claiming(name) if own else rng.choice(others), **size)

        batches = [[user(f"user-{i}")] for i in range(3 * nodes // 2)]
        leaving = rng.sample([each["metadata"]["name"] for [each] in batches], nodes // 2)
        self.turnovers = [
            (names, [user(f"after-{n}") for n in names]) for names in (leaving[::2], leaving[1::2])
        ]
        for i in range(nodes // 7):
            claims = claiming("link-0") if i % 2 else from_template("one-gpu")
            group, *members = gang(f"gpu-gang-{i}", rng.randint(2, 4), cpu="250m", resourceClaims=claims)
            self.setting.append(group)
            batches.append(members)
        return batches


def _shape(rng):
    sized = {"cpu": rng.choice(["250m", "500m", "500m", "1"]), "memory": rng.choice(["1Gi", "2Gi", "3Gi"])}
    zone = rng.choice(_ZONES)
    return rng.choice(
        [
            sized,
            sized,
            sized | {"namespace": SIDE_NAMESPACE},
            sized | {"requests": {"example.com/gpu": 1}},
            sized | {"nodeSelector": {"topology.kubernetes.io/zone": zone}},
            sized | outside_zone(zone),
            sized | avoiding(f"app-{zone}"),
            sized | near(f"anchor-{zone}"),
            with_port(rng.choice([80, 443])),
        ]
    )
