"""A bench that also plays the API server."""

from collections import Counter

from scheduler.engine.effects import BindPod, EvictVictims, ReportFailure
from scheduler.model.kind import Served
from scheduler.plugins.gangs.kinds import POD_GROUP
from tests.support import make_node
from tests.support.engine import EngineHarness, bound
from tests.support.gangs import LABEL, make_group, make_members


class ClusterHarness(EngineHarness):
    """Also plays the API server, as far as the test asks it to."""

    def __init__(self, *objects, **options):
        self.manifests, self.why, self.unanswered, self.evicted, self.effects = {}, {}, [], [], []
        super().__init__(*objects, **options)
        self.engine.upsert(Served(POD_GROUP.key), self.now)
        self.cluster = self.engine.cluster

    def put(self, *objects):
        self.manifests |= {obj["metadata"]["name"]: obj for obj in objects if obj["kind"] == "Pod"}
        super().put(*objects)

    def remove(self, *names):
        self.delete(*(self.manifests.pop(name) for name in names))

    def note(self, effects):
        self.effects += effects
        for effect in effects:
            if isinstance(effect, BindPod):
                self.unanswered.append(effect)
            elif isinstance(effect, ReportFailure):
                self.why[effect.pod.name] = effect.message
            elif isinstance(effect, EvictVictims):
                self.evicted += (victim.name for victim in effect.victims)

    def confirm(self, bind):
        if bind.pod.name in self.manifests:
            self.put(bound(self.manifests[bind.pod.name], bind.node))

    def refuse(self, bind):
        self.engine.abandon(bind.pod.uid, bind.attempts, "denied", self.now)

    def settle(self, seconds=0, refusing=()):
        """The number of pods newly bound, by gang or for a single pod by its name."""
        self.wait(seconds)
        self.note(self.run())
        binds, self.unanswered = self.unanswered, []
        for bind in binds:
            (self.refuse if bind.pod.name in refusing else self.confirm)(bind)
        self.note(self.engine.take_effects())
        return Counter(b.pod.labels.get(LABEL, b.pod.name) for b in binds if b.pod.name not in refusing)

    def nodes_of(self, gang):
        pods = self.cluster.pods.values()
        return sorted(pod.node_name for pod in pods if pod.name.rpartition("-")[0] == gang)

    def finish_evictions(self):
        """The victims' names. They are gone afterwards."""
        victims, self.evicted = sorted(set(self.evicted)), []
        self.remove(*victims)
        return victims

    def holds_nothing(self):
        return not (self.cluster.assumed or self.cluster.nominees.pods)


def slots(nodes, cpu=4):
    return [make_node(f"n{i}", cpu=cpu) for i in range(nodes)]


def running_gang(name, *nodes, min_member=None, **fields):
    """The PodGroup, and a member on each of the nodes."""
    members = [make_members(name, 1, start=i, node=node, **fields)[0] for i, node in enumerate(nodes)]
    return [make_group(name, min_member or len(nodes)), *members]
