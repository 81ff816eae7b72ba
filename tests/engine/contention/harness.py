"""An engine that shares nodes, with an API server that applies its effects at once."""

import itertools

from scheduler.engine.effects import BindPod, EvictVictims, ReportFailure, SetFence
from scheduler.model.taints import FENCE
from tests.support import make_node, make_pod
from tests.support.engine import EngineHarness, bound, edited

KUBE = "default-scheduler"
REPLICA_SET = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "r", "controller": True}
TICK_SECONDS = 0.1
DENIAL = "it needs permission to get and patch nodes."


def make_foreign_pod(name, *, scheduler=KUBE, **fields):
    return make_pod(name, schedulerName=scheduler, **fields)


def mark_not_scheduled(pod, reason="Unschedulable", message="0/1 nodes are available"):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return edited(pod, status={"conditions": [condition]})


def set_fence_owner(node, owner):
    taints = [taint for taint in node["spec"].get("taints", ()) if taint["key"] != FENCE.key]
    fence = [{"key": FENCE.key, "value": owner, "effect": FENCE.effect}] if owner else []
    return edited(node, spec={"taints": taints + fence})


class SharedCluster(EngineHarness):
    def __init__(self, *objects, may_fence=True, **options):
        self.pods, self.nodes = {}, {}
        # By pod name: its last ReportFailure. The other lists are in order.
        self.reports, self.evicted, self.fence_writes = {}, [], []
        self.may_fence = may_fence
        super().__init__(*objects, fence_owner="berth", **options)

    def put(self, *objects):
        for obj in objects:
            {"Pod": self.pods, "Node": self.nodes}.get(obj["kind"], {})[obj["metadata"]["name"]] = obj
        super().put(*objects)

    def delete_pod(self, name):
        self.delete(self.pods.pop(name))

    def bind_pod(self, name, node):
        self.put(bound(self.pods[name], node))

    def refuse_pod(self, name, **fields):
        self.put(mark_not_scheduled(self.pods[name], **fields))

    def get_node_name(self, name):
        return self.pods[name]["spec"].get("nodeName")

    def get_fenced_nodes(self):
        taints = ((name, node["spec"].get("taints", ())) for name, node in self.nodes.items())
        return sorted(name for name, each in taints if any(taint["key"] == FENCE.key for taint in each))

    def advance(self, seconds=0, on_tick=None):
        """Run the engine now, and then at each tick of the next `seconds`."""
        self.apply_effects()
        for _ in range(round(seconds / TICK_SECONDS)):
            self.wait(TICK_SECONDS)
            if on_tick:
                on_tick()
            self.apply_effects()

    def apply_effects(self):
        while effects := self.run():
            for effect in effects:
                self.apply_effect(effect)

    def apply_effect(self, effect):
        match effect:
            case BindPod():
                self.bind_pod(effect.pod.name, effect.node)
            case ReportFailure():
                self.reports[effect.pod.name] = effect
            case EvictVictims():
                for victim in effect.victims:
                    self.evicted.append((victim.name, self.get_fenced_nodes()))
                    self.delete_pod(victim.name)
            case SetFence() if self.may_fence:
                self.fence_writes.append(effect)
                self.put(set_fence_owner(self.nodes[effect.node], effect.owner * effect.is_present))
            case SetFence():
                self.engine.fence_denied(DENIAL, self.now)


def create_stream(cluster, node="spare", **fields):
    """Return an `on_tick` by which the other scheduler gets a pod, and binds the one before."""
    numbers = itertools.count()

    def on_tick():
        number = next(numbers)
        cluster.put(make_foreign_pod(f"stream-{number}", **{"cpu": "1m"} | fields))
        if number:
            cluster.bind_pod(f"stream-{number - 1}", node)

    return on_tick


def create_cluster_with_stream(node_count, **options):
    cluster = SharedCluster(make_node("spare", cpu=1, pods=9999), **options)
    cluster.put(*(make_node(f"n{i}") for i in range(node_count)))
    on_tick = create_stream(cluster)
    cluster.advance(1, on_tick)
    return cluster, on_tick
