"""Random storage objects, and the volumes of pods that use them."""

import itertools

from tests.differential.vocabulary import HOSTNAME, NODE_LABELS, RACK, ZONE
from tests.support import storage
from tests.support.storage import DRIVER, make_claim, make_class, make_volume

BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
_EBS, _GCE = "ebs.csi.aws.com", "pd.csi.storage.gke.io"
_EBS_ZONE, _GCE_ZONE = "topology.ebs.csi.aws.com/zone", "topology.gke.io/zone"
_IN_TREE = ["kubernetes.io/aws-ebs", "kubernetes.io/gce-pd"]
_METERED = "metered.example.com"
_ZONES = NODE_LABELS[ZONE]
_DELAYED = ["local", "local", "local", "zonal", "metered", "metered", "in-tree"]
_TERMINATING = {"deletionTimestamp": "2100-01-01T00:00:00Z", "finalizers": ["example.com/keep"]}


def node_labels(rng):
    return rng.labels({BETA_ZONE: _ZONES}, 0.15) | rng.labels({_EBS_ZONE: _ZONES, _GCE_ZONE: _ZONES}, 0.7)


class RandomStorage:
    """All claims are in the default namespace."""

    def __init__(self, rng, nodes):
        self._dice, self._nodes, self._serial = rng, nodes, itertools.count()
        # Upstream chooses by chance among volumes of one size, so no two have the same.
        self._sizes = iter(rng.sample(range(1, 100), 99))
        self.objects = [
            make_class("local"),
            make_class("zonal", DRIVER, topology={ZONE: rng.some(_ZONES, 1, 2)}),
            make_class("metered", _METERED, topology=rng.fields(disk=(0.3, ["ssd"]))),
            make_class("in-tree", _IN_TREE[0]),
            make_class("immediate", DRIVER, mode="Immediate"),
            storage.make_driver(_METERED, storageCapacity=True),
            storage.make_driver(DRIVER),
            *(self._capacity() for _ in range(rng.randint(1, 4))),
            *(self._csi_node(node) for node in nodes if rng.chance(0.85)),
            *(self._free_volume() for _ in range(rng.randint(6, 16))),
        ]
        self._shared = [self._bound_claim() for _ in range(12)] + [self._delayed_claim() for _ in range(12)]
        self._exclusive = [self._bound_claim(accessModes=["ReadWriteOncePod"]) for _ in range(3)]
        self._unheld = list(self._exclusive)
        self._broken = ["missing", *self._broken_claims()]
        volumes = [obj["metadata"]["name"] for obj in self.objects if obj["kind"] == "PersistentVolume"]
        self.objects += [
            storage.make_attachment(self._name("attachment"), rng.choice(volumes), node)
            for node in rng.choices(nodes, k=len(nodes) // 2)
        ]

    def of_running_pod(self):
        rng = self._dice
        claims = rng.some(self._shared, 0, 2) + (["missing"] if rng.chance(0.05) else [])
        if self._unheld and rng.chance(0.15):
            claims.append(self._unheld.pop())
        return storage.mounts(*claims) + ([self._inline()] if rng.chance(0.4) else [])

    def of_probe(self):
        rng = self._dice
        claims = rng.sample(
            self._shared[12:] if rng.chance(0.4) else self._shared, rng.choice([0, 1, 1, 2, 3])
        )
        claims += [rng.choice(self._exclusive)] if rng.chance(0.1) else []
        claims += [rng.choice(self._broken)] if rng.chance(0.08) else []
        return storage.mounts(*claims) + ([self._inline()] if rng.chance(0.3) else [])

    def add_ephemeral(self, pod):
        """Gives the pod a generic ephemeral volume. Returns its claim, if the controller has made it."""
        storage_class = self._dice.choice(_DELAYED)
        pod["spec"]["volumes"].append(storage.ephemeral("scratch", storage_class))
        owner = storage.owned_by(pod) if "nodeName" in pod["spec"] or self._dice.chance(0.85) else {}
        claim = make_claim(f"{pod['metadata']['name']}-scratch", storage_class, 5, metadata=owner)
        return [claim] if self._dice.chance(0.85) else []

    def _name(self, prefix):
        return f"{prefix}-{next(self._serial)}"

    def _capacity(self):
        rng = self._dice
        labels = rng.choice([None, {}, *({key: rng.choice(NODE_LABELS[key])} for key in (ZONE, ZONE, RACK))])
        sizes = rng.labels({"capacity": ["5Gi", "30Gi", "1Ti"]}, 0.9)
        sizes |= rng.labels({"maximumVolumeSize": ["10Gi", "40Gi"]}, 0.3)
        return storage.make_capacity(self._name("capacity"), "metered", labels, **sizes)

    def _csi_node(self, node):
        limits = self._dice.labels(dict.fromkeys([DRIVER, _METERED, _EBS, _GCE], (None, 0, 1, 2, 2, 3)), 0.8)
        return storage.make_csi_node(node, limits, migrated=_IN_TREE if self._dice.chance(0.7) else ())

    def _reach(self, probability):
        rng = self._dice
        key, values = rng.choice(
            [(HOSTNAME, self._nodes), (ZONE, _ZONES), (ZONE, _ZONES), (BETA_ZONE, _ZONES)]
        )
        reach = storage.affinity(key, *rng.some(values, 1, 3))
        if rng.chance(0.2):
            other = {"key": "disk", "operator": rng.choice(["In", "NotIn"]), "values": ["ssd"]}
            terms = reach["required"]["nodeSelectorTerms"]
            if rng.chance(0.5):
                terms.append({"matchExpressions": [other]})
            else:
                terms[0]["matchExpressions"].append(other)
        return rng.fields(nodeAffinity=(probability, reach))

    def _free_volume(self, storage_class=None, **spec):
        rng = self._dice
        volume = make_volume(
            self._name("free"),
            storage_class or rng.choice(_DELAYED),
            next(self._sizes),
            metadata={"labels": rng.labels({"speed": ["fast", "slow"]}, 0.7)}
            | (_TERMINATING if rng.chance(0.05) else {}),
            **self._reach(0.9),
            **rng.fields(
                accessModes=(0.4, ["ReadWriteOnce", "ReadWriteMany"]),
                volumeMode=(0.1, "Block"),
                volumeAttributesClassName=(0.05, "gold"),
            ),
            **spec,
        )
        return volume | rng.fields(status=(0.08, {"phase": "Released"}))

    def _bound_claim(self, **spec):
        rng, name = self._dice, self._name("bound")
        sources = [
            None,
            {"awsElasticBlockStore": {"volumeID": f"vol-{name}"}},
            {"gcePersistentDisk": {"pdName": name}},
        ]
        (source,) = rng.choices(sources, [3, 1, 1])
        # Upstream works out a regional GCE disk's region from its zones' names, and ours have none.
        lists = [] if source is sources[2] else ["a__b", "b__c"]
        zones = {rng.choice([ZONE, BETA_ZONE]): _ZONES + lists}
        volume, claim = storage.bound_pair(
            name, source=source, metadata={"labels": rng.labels(zones, 0.4)}, **self._reach(0.4)
        )
        claim["spec"] |= spec
        self.objects += [volume, claim]
        return name

    def _delayed_claim(self):
        rng, name, storage_class = self._dice, self._name("delayed"), self._dice.choice(_DELAYED)
        spec = rng.fields(
            accessModes=(0.15, ["ReadWriteMany"]),
            volumeMode=(0.05, "Block"),
            selector=(0.15, {"matchLabels": {"speed": "fast"}}),
        )
        annotations = rng.labels({storage.SELECTED_NODE: self._nodes}, 0.1)
        annotations |= rng.labels({"volume.beta.kubernetes.io/storage-class": [storage_class]}, 0.1)
        size = rng.choice([1, 10, 20, 40, 70])
        self.objects.append(
            make_claim(name, storage_class, size, metadata={"annotations": annotations}, **spec)
        )
        if rng.chance(0.15):
            self.objects.append(
                self._free_volume(storage_class, claimRef={"namespace": "default", "name": name})
            )
        return name

    def _broken_claims(self):
        claims = [
            make_claim("immediate", "immediate"),
            make_claim("classless", "no-such-class"),
            make_claim("half-bound", "local", volumeName="free-9"),
            make_claim("dangling", volume="no-such-volume"),
            make_claim("lost", volume="no-such-volume") | {"status": {"phase": "Lost"}},
            make_claim("leaving", "local", metadata=_TERMINATING),
        ]
        self.objects += claims
        return [claim["metadata"]["name"] for claim in claims]

    def _inline(self):
        rng = self._dice
        name = rng.choice(["one", "two"])
        kind, source = rng.choice(
            [
                ("awsElasticBlockStore", {"volumeID": f"vol-{name}"}),
                ("gcePersistentDisk", {"pdName": name}),
                ("iscsi", {"iqn": f"iqn.2001-04.com.example:{name}", "targetPortal": "192.0.2.1", "lun": 0}),
                ("rbd", {"image": "shared", "monitors": rng.some(["m1", "m2", "m3"], 1, 2)}),
            ]
        )
        return {"name": "inline", kind: source | {"readOnly": rng.chance(0.4)}}
