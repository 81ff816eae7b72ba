"""The volume pools and attach counts, kept up through random events, against a recount from the manifests."""

import pytest

from scheduler.plugins.storage.objects import Claim
from scheduler.plugins.storage.search import Search
from tests.differential.vocabulary import Dice
from tests.support import make_node, make_pod, storage
from tests.support.engine import HOSTNAME, ZONE, EngineHarness
from tests.support.storage import DRIVER, make_claim, make_class, make_volume, mounts

NODES = [f"n{i}" for i in range(6)]
VOLUMES = [f"v{i}" for i in range(10)]
CLAIMS = [f"c{i}" for i in range(8)]
CLASSES = ["s", "s", "t"]
DRIVERS = [DRIVER, DRIVER, "other.example.com"]


def random_object(rng):
    node, volume, size = rng.choice(NODES), rng.choice(VOLUMES), rng.randint(1, 4)
    modes = rng.fields(accessModes=(0.3, ["ReadWriteOnce", "ReadWriteMany"]))
    (kind,) = rng.choices(
        ["node", "volume", "claim", "pod", "limit", "attachment", "class"], [3, 8, 4, 4, 2, 1, 1]
    )
    match kind:
        case "node":
            return make_node(node, zone=rng.choice("xy"))
        case "volume":
            reach = rng.choice([(HOSTNAME, *rng.some(NODES, 1, 3)), (ZONE, rng.choice("xy"))])
            return make_volume(
                volume,
                rng.choice(CLASSES),
                size,
                source={"csi": {"driver": rng.choice(DRIVERS), "volumeHandle": volume}},
                **modes,
                **rng.fields(
                    nodeAffinity=(0.8, storage.affinity(*reach)),
                    claimRef=(0.25, {"namespace": "default", "name": "someone"}),
                ),
            )
        case "claim":
            bound = rng.fields(volume=(0.35, volume))
            return make_claim(rng.choice(CLAIMS), rng.choice(CLASSES), size, **bound, **modes)
        case "pod":
            name = f"p{rng.randrange(10)}"
            claims = [CLAIMS[int(name[1:]) % 8], CLAIMS[int(name[1:]) // 2]]
            return make_pod(name, node=node, metadata={"uid": name}, volumes=mounts(*claims))
        case "limit":
            return storage.make_csi_node(node, {driver: rng.randint(0, 3) for driver in DRIVERS})
        case "attachment":
            return storage.make_attachment(f"{volume}-{node}", volume, node)
    return make_class(rng.choice(CLASSES), rng.choice([storage.NO_PROVISIONER, *DRIVERS]))


class ClusterModel:
    def __init__(self):
        self.objects = {}

    def get(self, kind, name):
        return self.objects.get((kind, name))

    def all(self, kind):
        return {name: obj for (each, name), obj in self.objects.items() if each == kind}

    def spec(self, claim):
        return self.get("PersistentVolumeClaim", claim)["spec"]

    def size(self, claim):
        return self.spec(claim)["resources"]["requests"]["storage"]

    def reaches(self, volume, node):
        terms = volume.get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", ())
        labels = self.get("Node", node)["metadata"]["labels"]
        return all(
            labels[rule["key"]] in rule["values"] for term in terms for rule in term["matchExpressions"]
        )

    def matches(self, claims, node):
        """For each claim in turn, the smallest volume that is left, or None."""
        chosen = []
        for claim in claims:
            requested = self.spec(claim)
            suitable = [
                (spec["capacity"]["storage"], name)
                for name, volume in self.all("PersistentVolume").items()
                if (spec := volume["spec"])["storageClassName"] == requested["storageClassName"]
                and spec["capacity"]["storage"] >= self.size(claim)
                and set(spec["accessModes"]) >= set(requested["accessModes"])
                and "claimRef" not in spec
                and name not in chosen
                and self.reaches(spec, node)
            ]
            chosen.append(min(suitable)[1] if suitable else None)
        return chosen

    def attachables(self, claims):
        for claim in set(claims) & self.all("PersistentVolumeClaim").keys():
            if volume := self.get("PersistentVolume", self.spec(claim).get("volumeName")):
                yield volume["spec"]["csi"]["driver"], volume["spec"]["csi"]["volumeHandle"]
            else:
                yield self.get("StorageClass", self.spec(claim)["storageClassName"])["provisioner"], claim

    def can_attach(self, claims, node):
        pods = [pod["spec"] for pod in self.all("Pod").values() if pod["spec"]["nodeName"] == node]
        used = set(
            self.attachables(v["persistentVolumeClaim"]["claimName"] for p in pods for v in p["volumes"])
        )
        new = set(self.attachables(claims)) - used
        for attachment in self.all("VolumeAttachment").values():
            volume = attachment["spec"]["source"]["persistentVolumeName"]
            if attachment["spec"]["nodeName"] == node and self.get("PersistentVolume", volume):
                used.add((DRIVER, volume))
        csi_node = self.get("CSINode", node)
        for driver in csi_node["spec"]["drivers"] if csi_node else ():
            old, added = (sum(name == driver["name"] for name, _ in group) for group in (used, new))
            if added and old + added > driver["allocatable"]["count"]:
                return False
        return True


@pytest.mark.parametrize("seed", range(12))
def test_random_histories(seed):
    rng, model = Dice(seed), ClusterModel()
    only_limits = {"multiPoint": {"disabled": [{"name": "VolumeBinding"}, {"name": "VolumeZone"}]}}
    harness = EngineHarness(profile={"plugins": only_limits})
    cluster, found, refused = harness.engine.cluster, 0, 0
    for step in range(400):
        obj = make_class("st"[step]) if step < 2 else random_object(rng)
        key = obj["kind"], obj["metadata"]["name"]
        if key in model.objects and obj["kind"] != "StorageClass" and rng.chance(0.3):
            harness.delete(model.objects.pop(key))
        else:
            harness.put(obj)
            model.objects[key] = obj
        claims, nodes = sorted(model.all("PersistentVolumeClaim")), sorted(model.all("Node"))
        if len(claims) < 3 or rng.chance(0.5):
            continue
        claims = sorted(rng.some(claims, 1, 3), key=model.size)

        feasible = [node for node in nodes if model.can_attach(claims, node)]
        assert harness.feasible(make_pod("probe", volumes=mounts(*claims))) == feasible, step
        refused += len(nodes) - len(feasible)

        search = Search([cluster.objects.all(Claim)[f"default/{claim}"] for claim in claims], cluster)
        for node in nodes:
            volumes = [volume and volume.key for _, volume in search.volumes_on(cluster.row_of(node))]
            assert volumes == model.matches(claims, node), (step, node)
            found += any(volumes)
    assert found > 20
    assert refused > 20
