"""A world that also keeps ResourceClaims, as the API server and the claim controller do."""

import itertools
import json
from collections import Counter

import msgspec

from scheduler.model.async_writes import ConditionalWrite
from scheduler.model.kind import Served
from scheduler.plugins.devices.kinds import CLAIM, CLASS, SLICE
from tests.support import make_node, make_pod
from tests.support.devices import (
    allocated,
    claiming,
    gpus,
    make_device_class,
    make_resource_claim,
    make_slice,
)
from tests.support.engine_cluster import ClusterHarness


def gpu_nodes(*counts, **fields):
    """Nodes n0, n1 and so on, each with its slice."""
    pairs = (
        (make_node(f"n{i}", **fields), make_slice(f"n{i}", gpus(count))) for i, count in enumerate(counts)
    )
    return [obj for pair in pairs for obj in pair]


def with_claim(name, *requests, pod=None, **devices):
    """A claim, and a pod of the same name that has it."""
    claim = make_resource_claim(name, *requests, **devices)
    return claim, make_pod(name, resourceClaims=claiming(name), **pod or {})


def merged(obj, patch):
    if not isinstance(patch, dict):
        return patch
    obj = obj if isinstance(obj, dict) else {}
    return {key: merged(obj.get(key), patch[key]) if key in patch else obj[key] for key in obj | patch
            if patch.get(key, True) is not None}  # fmt: skip


class DeviceHarness(ClusterHarness):
    """It starts with the class `gpu`."""

    def __init__(self, *objects, **options):
        self.claims, self.writes, self._versions = {}, [], itertools.count(1)
        super().__init__(**options)
        for kind in (CLAIM, CLASS, SLICE):
            self.engine.upsert(Served(kind.key), self.now)
        self.put(make_device_class(), *objects)

    def put(self, *objects):
        for obj in objects:
            if obj["kind"] == "ResourceClaim":
                obj = self.store(obj)
            super().put(obj)

    def store(self, claim):
        """Without telling the engine."""
        name, version = claim["metadata"]["name"], str(next(self._versions))
        self.claims[name] = claim | {
            "metadata": {"uid": name} | claim["metadata"] | {"resourceVersion": version}
        }
        return self.claims[name]

    def note(self, effects):
        super().note(effects)
        self.writes += (effect for effect in effects if isinstance(effect, ConditionalWrite))

    def step(self, seconds=0.0):
        """Decide, and answer nothing."""
        self.wait(seconds)
        self.note(self.run())

    def apply(self, write):
        """The claim's new version, which the watch has yet to show. None after a conflict."""
        claim = self.claims.get(write.object_path.rpartition("/")[2])
        if write.resource_version != (claim["metadata"]["resourceVersion"] if claim else ""):
            return None
        body = json.loads(msgspec.json.encode(write.body, enc_hook=lambda _: "2030-01-01T00:00:00Z"))
        if write.method == "PUT":
            assert not claim.get("status", {}).get("allocation"), "an allocation cannot be changed"
            return self.store(claim | {"status": body["status"]})
        return self.store(merged(claim, body))

    def show(self, claim):
        ClusterHarness.put(self, claim)

    def answer_writes(self):
        writes, self.writes = self.writes, []
        for claim in filter(None, map(self.apply, writes)):
            self.show(claim)
        self.note(self.engine.take_effects())
        return bool(writes)

    def settle(self, seconds=0, refusing=()):
        bound = super().settle(seconds, refusing)
        while self.answer_writes():
            bound += super().settle(0, refusing)
        return bound

    def release_claims(self):
        """The claim controller's part."""
        uids = {pod["metadata"]["uid"] for pod in self.manifests.values()}
        for claim in list(self.claims.values()):
            users = claim.get("status", {}).get("reservedFor") or []
            if (left := [user for user in users if user["uid"] in uids]) != users:
                self.put(claim | {"status": claim["status"] | {"reservedFor": left} if left else {}})

    def devices(self):
        """By claim, for those that have any."""
        return {name: allocated(claim) for name, claim in self.claims.items() if allocated(claim)}

    def given_twice(self):
        counts = Counter(device for devices in self.devices().values() for device in devices)
        return [device for device, count in counts.items() if count > 1]
