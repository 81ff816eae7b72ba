"""Berth's side of a comparison: its engine, its verdicts and the claims that it would write."""

import copy
import json

import msgspec
import yaml

from scheduler.config.load import build_config
from scheduler.engine.effects import BindPod, SendWrites
from scheduler.engine.engine import Engine
from scheduler.framework.interface import FilterFailure
from scheduler.model.async_writes import ConditionalWrite
from scheduler.model.kind import Served
from scheduler.plugins.devices.kinds import KINDS
from scheduler.plugins.families import STORED
from tests.differential.driver import attached
from tests.differential.oracle import Deleted, Judged, Stored
from tests.differential.verdict import Verdict
from tests.support.in_process import parse_object, score_table


class Replay:
    """An engine that is given the objects that kube-scheduler had."""

    def __init__(self, config):
        self._engine = Engine(build_config(config).profiles, STORED, seed=0)
        self._objects = {}
        for kind in KINDS:
            self._engine.upsert(Served(kind.key), now=0.0)

    @property
    def objects(self):
        return list(self._objects.values())

    def through(self, history):
        """Each verdict of kube-scheduler's, with the engine brought to that point."""
        for event in history:
            match event:
                case Stored(obj):
                    self._put(obj)
                    self._objects[obj["metadata"]["uid"]] = obj
                case Deleted(obj):
                    self._delete(obj)
                    del self._objects[obj["metadata"]["uid"]]
                case Judged():
                    yield event

    def decide(self, pod):
        try:
            return verdict_of(self._engine.decide(parse_object(pod)))
        except FilterFailure as failure:
            return Verdict(error=str(failure))

    def place(self, pod):
        """The pod's node, and its claims once the engine's writes are applied. The pod is then deleted."""
        named = {each["resourceClaimName"] for each in pod["spec"].get("resourceClaims", ())}
        stored = {obj["metadata"]["name"]: obj for obj in self.objects if obj["kind"] == "ResourceClaim"}
        written, node = {name: copy.deepcopy(stored[name]) for name in named}, None
        self._put(pod)
        while effects := self._run():
            for effect in effects:
                if isinstance(effect, BindPod):
                    node = effect.node
                elif isinstance(effect, ConditionalWrite):
                    self._put(attached(_apply(effect, written)))
                elif isinstance(effect, SendWrites):
                    (write,) = effect.writes
                    self._put(pod | {"status": pod["status"] | write.body["status"]})
        self._delete(pod)
        for name in written.keys() - named:
            self._delete(written[name])
        return node, list(written.values())

    def _put(self, obj):
        self._engine.upsert(parse_object(obj), now=0.0)

    def _delete(self, obj):
        self._engine.delete(parse_object(obj), now=0.0)

    def _run(self):
        self._engine.tick(0.0)
        while self._engine.schedule_one(0.0):
            pass
        return self._engine.take_effects()


def _apply(write, claims):
    body = json.loads(msgspec.json.encode(write.body, enc_hook=lambda _now: "2030-01-01T00:00:00Z"))
    name = write.object_path.rpartition("/")[2]
    if write.method == "POST":
        claims[name] = body | {"metadata": body["metadata"] | {"uid": name, "resourceVersion": "1"}}
        return claims[name]
    claim = claims[name]
    assert body["metadata"]["resourceVersion"] == claim["metadata"]["resourceVersion"]
    if write.subresource:
        claim["status"] = (claim["status"] if write.method == "PATCH" else {}) | body["status"]
    else:
        claim["metadata"] |= body["metadata"]
    claim["metadata"]["resourceVersion"] += "1"
    return claim


def verdict_of(decision):
    if preemption := decision.preemption:
        return Verdict.refused(decision.message, preemption.node, (pod.name for pod in preemption.victims))
    if decision.node is None:
        return Verdict.refused(decision.message)
    return Verdict(decision.node, frozenset(decision.feasible_nodes()), score_table(decision))


def report(pod, lines):
    metadata = {key: pod["metadata"].get(key) for key in ("namespace", "labels", "ownerReferences")}
    manifest = yaml.safe_dump({"metadata": metadata, "spec": pod["spec"]}, default_flow_style=None, width=110)
    return "\n".join([f"{pod['metadata']['name']} ({pod['spec']['schedulerName']})", *lines, manifest])
