"""Adds random devices to a scenario, and claims to its probes.

kube-scheduler tries pools and slices in an order of chance, and an error counts only if the search reaches
it. So what can fail part-way is asked only of FPGAs, of which a node has one slice.

It also keeps clear of the faults of kube-scheduler 1.34.3 that `test_device_cases.py` shows. So All is
never a later choice, there is no distinctAttribute, and no partition is shared, tainted or constrained.
"""

import copy
import uuid

from tests.differential import vocabulary
from tests.differential.device_checker import Listed
from tests.differential.scenario import Add, Probe, Remove, Scenario, generate
from tests.differential.vocabulary import ZONE, Dice
from tests.support.devices import (
    API,
    cel,
    choice,
    claiming,
    make_device,
    make_device_class,
    make_resource_claim,
    make_slice,
)

GPU, NIC, FPGA = (f"{name}.example.com" for name in ("gpu", "nic", "fpga"))
NUMA = "topology.example.com/numa"
EXTENDED = "example.com/accelerator"
_ADMIN_LABEL = {"resource.kubernetes.io/admin-access": "true"}
_OWN = "device.attributes[device.driver]"
_TAINTS = [{"key": "hot", "effect": "NoSchedule"}, {"key": "ecc", "value": "bad", "effect": "NoExecute"}]
_TOLERATIONS = [
    {"operator": "Exists"},
    {"key": "hot", "operator": "Exists"},
    {"key": "ecc", "operator": "Equal", "value": "bad", "effect": "NoExecute", "tolerationSeconds": 30},
    {"key": "ecc", "operator": "Equal", "value": "worse"},
    {"operator": "Exists", "effect": "NoSchedule"},
]
_POLICIES = [
    {"default": "2Gi", "validValues": ["2Gi", "4Gi", "8Gi"]},
    {"default": "1Gi", "validRange": {"min": "1Gi", "step": "2Gi"}},
    {"default": "4Gi", "validRange": {"min": "2Gi", "max": "6Gi"}},
]

_SAFE = {
    f"{_OWN}.?model.orValue('') == 'a'": lambda d: d.attribute("model") == {"string": "a"},
    f"has({_OWN}.model) && {_OWN}.model != 'a'": lambda d: d.attribute("model") == {"string": "b"},
    "device.attributes['topology.example.com'].?numa.orValue(-1) == 0": lambda d: (
        d.attribute(NUMA) == {"int": 0}
    ),
    "device.capacity[device.driver].memory.isGreaterThan(quantity('12Gi'))": lambda d: (
        d.capacity("memory") > 12 * 2**30
    ),
    f"{_OWN}.firmware.compareTo(semver('1.10.0')) >= 0": lambda d: (
        d.attribute("firmware") == {"version": "1.10.0"}
    ),
}
_UNGUARDED = {f"device.attributes['{FPGA}'].model == 'a'": lambda d: d.attribute("model") == {"string": "a"}}
_BY_DRIVER = {f"device.driver == '{each}'": lambda d, each=each: d.id[0] == each for each in (GPU, NIC, FPGA)}
_NO_SPARE = f"!has({_OWN}.spare)"
_NO_PARTITION = f"!has({_OWN}.partition)"
MEANINGS = _SAFE | _UNGUARDED | _BY_DRIVER
MEANINGS |= {
    _NO_SPARE: lambda d: not d.attribute("spare"),
    _NO_PARTITION: lambda d: not d.attribute("partition"),
}
# For a request's nth device, 1.34.3 also tests the capacity of the slice's nth device, and crashes if there
# is none. So each slice starts with large devices that no class selects, as many as one request can get.
_SPARES = 4


def generate_with_devices(seed, decisions, *, gated, preemption):
    """`gated` adds what 1.34 has behind feature gates."""
    plain = generate(seed, decisions, preemption=preemption)
    maker = _Maker(Dice(f"devices {seed}"), plain.objects, gated)
    held = [maker.hold() for _ in range(len(maker.free) // 4)]
    objects = maker.objects + held
    steps = []
    for step in plain.steps:
        if isinstance(step, Probe):
            if maker.rng.chance(0.15):
                held.append(maker.hold())
                steps.append(Add(held[-1]))
            elif held and maker.rng.chance(0.15):
                steps.append(Remove(held.pop(maker.rng.randrange(len(held)))))
        steps.append(maker.probe(step.pod) if isinstance(step, Probe) else step)
    return Scenario(objects, steps)


class _Maker:
    def __init__(self, rng, objects, gated):
        self.rng, self._gated = rng, gated
        self._nodes_offer_extended = self._maybe(0.5)
        self.objects = copy.deepcopy(objects)
        self._nodes = [obj["metadata"]["name"] for obj in objects if obj["kind"] == "Node"]
        for obj in self.objects:
            if obj["kind"] == "Namespace":
                obj["metadata"]["labels"] |= _ADMIN_LABEL
            elif obj["kind"] == "Node" and self._nodes_offer_extended and rng.chance(0.2):
                for amounts in (obj["status"]["allocatable"], obj["status"]["capacity"]):
                    amounts[EXTENDED] = "2"
        self.free = []
        self.objects += self._classes()
        for node in self._nodes:
            for driver, chance in ((GPU, 0.75), (NIC, 0.4), (FPGA, 0.5)):
                if rng.chance(chance):
                    self.objects += self._pool(driver, node, {"nodeName": node})
        for i in range(rng.randint(1, 2)):
            reach = {"perDeviceNodeSelection": True} if self._maybe(0.5) else self._shared_reach()
            self.objects += self._pool(NIC, f"fabric-{i}", reach)
        if rng.chance(0.3):
            self.objects.append(
                make_slice(
                    self._nodes[0], [*self._spares(0, {}), self._device(GPU, 0)], pool="partial", count=2
                )
            )
        if gated:
            self.objects += [self._rule(i) for i in range(rng.randint(0, 2))]

    def _maybe(self, probability):
        return self._gated and self.rng.chance(probability)

    def _classes(self):
        gpu, nic, fpga = _BY_DRIVER
        return [
            make_device_class("gpu", gpu, _NO_SPARE, config=[_opaque("gpu"), _opaque("more")]),
            make_device_class(
                "some-gpu",
                gpu,
                _NO_SPARE,
                self.rng.choice(list(_SAFE)),
                **({"extendedResourceName": EXTENDED} if self._gated else {}),
            ),
            make_device_class("nic", nic, _NO_SPARE, config=[_opaque("nic")]),
            make_device_class("fpga", fpga, _NO_SPARE),
            make_device_class("fpga-a", fpga, _NO_SPARE, *_UNGUARDED),
            make_device_class("any", _NO_SPARE),
        ]

    def _shared_reach(self):
        rng = self.rng
        rule = {"key": ZONE, "operator": rng.choice(["In", "NotIn"]), "values": rng.some("abc", 1, 2)}
        selector = {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
        return {"allNodes": True} if rng.chance(0.25) else {"nodeSelector": selector}

    def _pool(self, driver, pool, reach):
        rng, slices = self.rng, []
        count = 2 if driver == GPU and rng.chance(0.25) else 1
        has_counters = count == 1 and self._maybe(0.3)
        if has_counters:  # out of the taint rules' reach
            pool += "-partitioned"
        for part in range(count):
            make, spec = self._partition if has_counters else self._device, dict(reach)
            devices = [make(driver, 4 * part + i) for i in range(rng.randint(1, 4 // count))]
            if has_counters:
                spec["sharedCounters"] = [{"name": "chip", "counters": {"cores": {"value": "4"}}}]
            if "perDeviceNodeSelection" in reach:
                for device in devices:
                    device |= (
                        {"nodeName": rng.choice(self._nodes)} if rng.chance(0.4) else self._shared_reach()
                    )
            name, listed = f"{pool}-{driver}-{part}", self._spares(part, reach) + devices
            slices.append(
                make_slice(
                    None, listed, name=name, pool=pool, driver=driver, generation=2, count=count, **spec
                )
            )
            # Any one partition fits its counters.
            holdable = devices[:1] if has_counters else devices
            self.free += [Listed(device, slices[-1]["spec"]) for device in holdable]
        if rng.chance(0.2) and "perDeviceNodeSelection" not in reach:
            old = [self._device(driver, i) for i in range(3, 6)]
            slices.append(
                make_slice(None, old, name=f"{pool}-{driver}-old", pool=pool, driver=driver, **reach)
            )
        return slices

    def _spares(self, part, reach):
        fields = {"allNodes": True} if "perDeviceNodeSelection" in reach else {}
        names = [f"spare-{part}-{i}" for i in range(_SPARES if self._gated else 0)]
        return [make_device(name, {"spare": True}, {"memory": "1000Gi"}, **fields) for name in names]

    def _partition(self, driver, index):
        device, cores = self._device(driver, index), {"cores": {"value": self.rng.choice("1224")}}
        return make_device(
            f"part-{index}",
            device["attributes"] | {"partition": True},
            {"memory": device["capacity"]["memory"]["value"]},
            consumesCounters=[{"counterSet": "chip", "counters": cores}],
        )

    def _device(self, driver, index):
        rng = self.rng
        attributes = {"firmware": {"version": rng.choice(["1.9.0", "1.10.0", "1.10.0-rc.1"])}}
        attributes |= rng.labels({"model": "ab", NUMA: [0, 0, 1, 1, "0"]}, 0.85)
        memory, fields = {"value": rng.choice(["9Gi", "17Gi"])}, {}
        if self._maybe(0.3):
            fields["allowMultipleAllocations"] = True
            memory |= rng.fields(requestPolicy=(0.7, rng.choice(_POLICIES)))
        if self._maybe(0.12):
            fields["taints"] = rng.some(_TAINTS, 1, 2)
        if driver == NIC and self._maybe(0.2):
            fields["bindsToNode"] = True
        if driver == NIC and self._maybe(0.04):  # rare, since kube-scheduler looks only every 5 s
            fields |= {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
        return make_device(f"dev-{index}", attributes, {"memory": memory}, **fields)

    def _rule(self, index):
        rng = self.rng
        selector = (
            {"device": f"dev-{rng.randrange(3)}"} if rng.chance(0.5) else {"pool": rng.choice(self._nodes)}
        )
        spec = {"deviceSelector": selector | rng.fields(driver=(0.5, GPU)), "taint": rng.choice(_TAINTS)}
        metadata = {"name": f"rule-{index}"}
        return {"apiVersion": f"{API}alpha3", "kind": "DeviceTaintRule", "metadata": metadata, "spec": spec}

    def _uid(self):
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def hold(self):
        """A claim that another scheduler has allocated."""
        name = f"held-{self._uid()}"
        if len(self.free) < 2:
            return make_resource_claim(name)
        listed = self.free.pop(self.rng.randrange(len(self.free)))
        return self._allocated(name, "shop", listed, admin=self.rng.chance(0.1))

    def _allocated(self, name, namespace, listed, admin=False):
        access = {"adminAccess": True} if admin else {}
        result = dict(zip(("driver", "pool", "device"), listed.id, strict=True), request="r0", **access)
        if listed.is_shared:
            result |= {
                "shareID": self._uid(),
                "consumedCapacity": {"memory": self.rng.choice(["2Gi", "8Gi"])},
            }
        allocation = {"devices": {"results": [result]}}
        if node := listed.reach.get("nodeName"):
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            allocation["nodeSelector"] = {"nodeSelectorTerms": [term]}
        elif selector := listed.reach.get("nodeSelector"):
            allocation["nodeSelector"] = selector
        if self._gated:  # or 1.34.3 tries to add one, which the API server refuses
            allocation["allocationTimestamp"] = "2025-01-01T00:00:00Z"
        users = [{"resource": "pods", "name": "other", "uid": self._uid()}] if self.rng.chance(0.6) else []
        claim = make_resource_claim(name, choice(of="any", **access), namespace=namespace)
        return claim | {"status": {"allocation": allocation, "reservedFor": users}}

    def probe(self, pod):
        rng, pod = self.rng, copy.deepcopy(pod)
        name, namespace, spec = pod["metadata"]["name"], pod["metadata"]["namespace"], pod["spec"]
        if rng.chance(0.5):  # so that more is decided by the devices
            for rule in ("affinity", "nodeSelector", "topologySpreadConstraints"):
                spec.pop(rule, None)
        if self._gated:
            # 1.34.3 overlooks them on a node that has none.
            _drop_requests(spec, "hugepages-2Mi")
        only_fpgas, count = rng.chance(0.2), rng.choice([1, 1, 2])
        may_share = True
        if not only_fpgas and self._maybe(0.2):
            # To a pod that has a claim too, 1.34.3 gives devices even where the node offers the resource.
            count = 0 if self._nodes_offer_extended else count - 1
            may_share = not self._nodes_offer_extended
            # Beside it, 1.34.3 checks these even if the profile ignores them.
            _drop_requests(spec, vocabulary.GPU, vocabulary.FPGA)
            resources, wanted = spec["containers"][0]["resources"], {EXTENDED: rng.choice("1123")}
            for part in ("requests", "limits"):
                resources[part] = resources.get(part, {}) | wanted
        claims = [self._claim(f"{name}-{i}", namespace, only_fpgas, 3 - count, not i) for i in range(count)]
        if may_share and rng.chance(0.12):
            claims.append(self._allocated(f"{name}-shared", namespace, rng.choice(self.free)))
        spec["resourceClaims"] = claiming(*(claim["metadata"]["name"] for claim in claims))
        return Probe(pod, claims)

    def _claim(self, name, namespace, only_fpgas, most, is_first):
        rng, requests, names = self.rng, [], []
        is_constrained = rng.chance(0.35)
        for i in range(rng.randint(1, most)):
            # Under All, 1.34.3 overlooks what earlier requests took of a shared device.
            may_be_all = (only_fpgas or not is_constrained) and (not self._gated or (is_first and not i))
            choices = [
                self._choice(only_fpgas, may_be_all=may_be_all and not rank)
                for rank in range(rng.choice([1, 1, 1, 2, 3]))
            ]
            if is_constrained and self._gated:
                for each in choices:
                    each["selectors"] = cel(_NO_PARTITION) + each.get("selectors", [])
            names.append(f"r{i}")
            if len(choices) > 1:
                requests.append(choices)
                names.append(f"r{i}/s{rng.randrange(len(choices))}")
            else:
                is_admin = namespace != "default" and rng.chance(0.5)
                requests.append(choices[0] | ({"adminAccess": True} if is_admin else {}))
        constraints = []
        if is_constrained:
            attribute = rng.choice([NUMA, NUMA, f"{FPGA if only_fpgas else GPU}/model"])
            constraints = [{"matchAttribute": attribute, "requests": rng.some(names, 0, len(names))}]
        config = [
            _opaque(f"claim-{i}") | {"requests": rng.some(names, 0, len(names))}
            for i in range(rng.randint(0, 2))
        ]
        return make_resource_claim(
            name, *requests, namespace=namespace, constraints=constraints, config=config
        )

    def _choice(self, only_fpgas, may_be_all):
        rng, fields = self.rng, {}
        classes = (
            ["fpga", "fpga", "fpga", "fpga-a"] if only_fpgas else ["gpu", "gpu", "some-gpu", "nic", "any"]
        )
        selectors = rng.some([*_SAFE, *(_UNGUARDED if only_fpgas else ())], 0, 1) if rng.chance(0.6) else []
        (count,) = rng.choices([1, 2, 3, 33, "All"], [60, 25, 8, 1, 25 * may_be_all])
        if count == "All" and self._gated:  # no more than there are spares
            classes = [each for each in classes if each not in ("nic", "any")]
        if self._maybe(0.3):
            fields["tolerations"] = rng.some(_TOLERATIONS, 1, 2)
        if self._maybe(0.35):
            fields["capacity"] = {"requests": {"memory": rng.choice(["1Gi", "3Gi", "4Gi", "7Gi", "10Gi"])}}
        return choice(count, *selectors, of="absent" if rng.chance(0.01) else rng.choice(classes), **fields)


def _drop_requests(spec, *names):
    for owner in [spec, *spec["containers"], *spec["initContainers"]]:
        for amounts in owner.get("resources", {}).values():
            for name in names:
                amounts.pop(name, None)


def _opaque(value):
    return {"opaque": {"driver": GPU, "parameters": {"from": value}}}
