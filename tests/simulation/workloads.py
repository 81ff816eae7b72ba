"""Seeded workloads. Each has a node pool of its own, and requests more than the pool holds.

They avoid the limits in docs/guarantees.md, so that every violation is a fault of Berth's:

- No node is cordoned or removed, since a Binding in flight would still land on it.
- The checker sees no request in flight, so it can judge an eviction only if no possible victim is being bound
  and no pod leaves meanwhile. In a pool with preemption, all such pods are therefore bound from the start.
- A gang that is being bound shares its pool with no preemptor, which could take a member's reservation.
"""

from functools import partial

from scheduler.model.kinds import POD
from scheduler.simulation.api_server.store import get_key
from scheduler.simulation.controllers.replica_set import build_owner_reference
from tests.chaos.checker import GROUP_LABEL
from tests.chaos.workload import avoiding, with_port, within
from tests.support import make_deployment, make_node, make_pod
from tests.support.builders import make_priority_class
from tests.support.gangs import make_group
from tests.support.quotas import SHARING, make_quota

# Objects arrive and leave during this time, from the start of the run.
WORKLOAD_SECONDS = 10
_PRIORITIES = {"medium": 100, "high": 1000}
_NODE_CPU = 4


class Pool:
    def __init__(self, cluster, rng, name):
        self.cluster = cluster
        self.rng = rng
        self.name = name
        # The scheduler profile that the workload needs.
        self.profile = {}
        # Arrivals cluster around a few times, so that writes overlap.
        self._burst_times = [rng.uniform(0, WORKLOAD_SECONDS - 1) for _ in range(rng.randint(1, 3))]

    def choose_time(self):
        return self.rng.choice(self._burst_times) + self.rng.choice([0, 0.01, 1]) * self.rng.random()

    def create(self, *manifests, delay=None):
        """With no `delay`, the objects exist before the replicas start."""
        for manifest in manifests:
            if delay is None:
                self.cluster.registry.create_object(manifest)
            else:
                self.cluster.clock.call_later(delay, self.cluster.registry.create_object, manifest)

    def create_nodes(self, count):
        """Return the node name for each of the pool's CPUs."""
        names = [f"{self.name}-node-{index}" for index in range(count)]
        self.create(*map(self.make_node, names))
        return [name for name in names for _ in range(_NODE_CPU)]

    def create_running_pods(self, name, nodes, **fields):
        """Their start times differ, so the order in which they are preempted is the same in every attempt."""
        ages = self.rng.sample(range(1, 100), len(nodes))
        for index, (node, age) in enumerate(zip(nodes, ages, strict=True)):
            pod = self.make_pod(f"{name}-{index}", node=node, **fields)
            status = {"phase": "Running", "startTime": self.cluster.clock.format_timestamp(-age)}
            self.create(pod)
            self.cluster.registry.patch_object(POD, get_key(pod), {"status": status}, "status")

    def make_node(self, name):
        return make_node(name, cpu=_NODE_CPU, labels={"pool": self.name}, taints=["pool=yes:NoSchedule"])

    def make_pod(self, name, **fields):
        defaults = {"cpu": 1, "terminationGracePeriodSeconds": self.rng.choice([0, 30]), **within(self.name)}
        return make_pod(f"{self.name}-{name}", **defaults | fields)

    def make_gang(self, name, min_member, member_count, **fields):
        """Return the PodGroup, then its members."""
        group = make_group(f"{self.name}-{name}", min_member)
        fields["labels"] = {GROUP_LABEL: group["metadata"]["name"]}
        return [group, *(self.make_pod(f"{name}-{index}", **fields) for index in range(member_count))]

    def create_replica_set(self, name, replica_count, **fields):
        """Return the owner reference for its pods."""
        manifest = make_deployment(f"{self.name}-{name}", replica_count, cpu=1, **within(self.name), **fields)
        return build_owner_reference(self.cluster.registry.create_object(manifest | {"kind": "ReplicaSet"}))

    def schedule_departure(self, pod, arrival_time):
        """The pod is later deleted or, if it is running by then, may succeed instead."""
        registry, key, may_succeed = self.cluster.registry, get_key(pod), self.rng.random() < 0.5

        def depart():
            if may_succeed and registry.get_object(POD, key)["status"]["phase"] == "Running":
                registry.patch_object(POD, key, {"status": {"phase": "Succeeded"}}, "status")
            else:
                registry.delete_object(POD, key, {})

        self.cluster.clock.call_later(self.rng.uniform(arrival_time, WORKLOAD_SECONDS), depart)


def create_priority_classes(cluster):
    for name, value in _PRIORITIES.items():
        cluster.registry.create_object(make_priority_class(name, value))


def generate_plain_pods(pool):
    """Pods of several shapes arrive, are edited and leave, and a node is added."""
    rng, registry = pool.rng, pool.cluster.registry
    cpu_count = len(pool.create_nodes(rng.randint(1, 3)))
    pool.create(pool.make_node(f"{pool.name}-node-added"), delay=rng.uniform(0, WORKLOAD_SECONDS))
    for index in range(cpu_count + rng.randint(4, 8)):
        shape = rng.choice([{}, {}, {"cpu": 2}, {"cpu": "500m"}, avoiding(pool.name), with_port(80)])
        pod, arrival_time = pool.make_pod(f"pod-{index}", **shape), pool.choose_time()
        pool.create(pod, delay=arrival_time)
        if rng.random() < 0.3:
            pool.schedule_departure(pod, arrival_time)
        elif rng.random() < 0.3:
            # The edit changes the resourceVersion that a Binding in flight names.
            edit_time, patch = (
                arrival_time + rng.uniform(0, 0.05),
                {"metadata": {"annotations": {"edited": "yes"}}},
            )
            pool.cluster.clock.call_later(edit_time, registry.patch_object, POD, get_key(pod), patch)


def generate_gangs(pool):
    """Gangs, some with members beyond their minimum, compete with plain pods of the same priority."""
    rng = pool.rng
    cpu_count = len(pool.create_nodes(rng.randint(1, 2)))
    arrival_times = [pool.choose_time() for _ in range(rng.randint(2, 3))]
    for index, arrival_time in enumerate(arrival_times):
        min_member = rng.choice([2, 2, 3])
        group, *members = pool.make_gang(f"gang-{index}", min_member, min_member + rng.choice([0, 1]))
        pool.create(group)
        pool.create(*members, delay=arrival_time)
    for index in range(cpu_count):
        pod = pool.make_pod(f"pod-{index}")
        arrival_time = min(rng.choice(arrival_times) + rng.uniform(0, 0.05), WORKLOAD_SECONDS)
        pool.create(pod, delay=arrival_time)
        if rng.random() < 0.15:
            pool.schedule_departure(pod, arrival_time)


def generate_gang_retries(pool):
    """Each gang fills the one node that it selects. A plain pod for that node arrives during its retries."""
    for index, node in enumerate(dict.fromkeys(pool.create_nodes(3))):
        selector, arrival_time = {"kubernetes.io/hostname": node}, pool.rng.uniform(0, WORKLOAD_SECONDS - 3)
        group, *members = pool.make_gang(f"gang-{index}", 2, 2, cpu=_NODE_CPU // 2, nodeSelector=selector)
        pool.create(group)
        pool.create(*members, delay=arrival_time)
        pod = pool.make_pod(f"pod-{index}", nodeSelector=selector)
        pool.create(pod, delay=arrival_time + pool.rng.uniform(1, 2))


def generate_gang_replacement(pool):
    """Members of a running gang are deleted, and a ReplicaSet replaces them while other pods wait."""
    rng, nodes = pool.rng, pool.create_nodes(1)
    group, *members = pool.make_gang("gang", len(nodes), len(nodes))
    owner = pool.create_replica_set("replacement", len(nodes), labels=members[0]["metadata"]["labels"])
    for member, node in zip(members, nodes, strict=True):
        member["metadata"]["ownerReferences"] = [owner]
        member["spec"] |= {"nodeName": node, "terminationGracePeriodSeconds": 30}
    pool.create(group, *members, pool.make_pod("pod-0"), pool.make_pod("pod-1"))
    for member in rng.sample(members, rng.randint(1, 2)):
        delete_member = partial(pool.cluster.registry.delete_object, POD, get_key(member), {})
        pool.cluster.clock.call_later(pool.choose_time(), delete_member)


def generate_preemption(pool):
    """Pods of two higher priorities arrive in a full pool."""
    rng = pool.rng
    nodes = pool.create_nodes(rng.randint(1, 3))
    pool.create_running_pods("victim", nodes)
    cpu = rng.randint(1, 2)
    for index in range(rng.randint(1, min(5, len(nodes) // cpu))):
        priority_class = rng.choice(list(_PRIORITIES))
        preemptor = pool.make_pod(f"preemptor-{index}", cpu=cpu, priorityClassName=priority_class)
        pool.create(preemptor, delay=pool.choose_time())


def generate_preempting_gang(pool):
    """A gang of high priority arrives in a full pool."""
    rng = pool.rng
    pool.create_running_pods("victim", pool.create_nodes(rng.randint(1, 3)))
    size = rng.randint(2, 4)
    group, *members = pool.make_gang("gang", size, size, priorityClassName="high")
    pool.create(group)
    pool.create(*members, delay=pool.choose_time())


def generate_gang_eviction(pool):
    """One preemptor arrives in a pool that a running gang fills."""
    rng = pool.rng
    nodes = pool.create_nodes(rng.randint(1, 2))
    surplus = rng.randint(0, 1)
    # The checker counts terminating members as running, so it would not see that the minimum is lost.
    fields = {"terminationGracePeriodSeconds": 0} if surplus else {}
    group, *members = pool.make_gang("gang", len(nodes) - surplus, len(nodes), **fields)
    for member, node in zip(members, nodes, strict=True):
        member["spec"]["nodeName"] = node
    pool.create(group, *members)
    pool.create(pool.make_pod("preemptor", cpu=2, priorityClassName="high"), delay=pool.choose_time())


def generate_quotas(pool):
    """One namespace has borrowed up to its max, and another then reclaims its min."""
    rng = pool.rng
    nodes = pool.create_nodes(2)
    owner_min, borrower_max = rng.randint(2, 5), len(nodes) - rng.randint(0, 1)
    pool.profile = SHARING
    pool.create(
        make_quota("borrower", {"cpu": len(nodes) - owner_min}, {"cpu": borrower_max}),
        make_quota("owner", {"cpu": owner_min}, {"cpu": owner_min + 1}),
    )
    pool.create_running_pods("borrower", nodes[:borrower_max], namespace="borrower")
    for index in range(owner_min + rng.randint(0, 2)):
        pool.create(pool.make_pod(f"owner-{index}", namespace="owner"), delay=pool.choose_time())


# By name: the generator and its relative frequency.
WORKLOADS = {
    "plain": (generate_plain_pods, 2),
    "gangs": (generate_gangs, 4),
    "gang-retries": (generate_gang_retries, 4),
    "gang-replacement": (generate_gang_replacement, 1),
    "preemption": (generate_preemption, 2),
    "preempting-gang": (generate_preempting_gang, 1),
    "gang-eviction": (generate_gang_eviction, 1),
    "quotas": (generate_quotas, 1),
}
