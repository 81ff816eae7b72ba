"""From Reserve to the Binding and back: promises, writes in doubt, gangs and preemption."""

import random

import pytest

from scheduler.framework.interface import Reject, Wait
from scheduler.model.kind import Served
from scheduler.plugins.devices.index import DeviceIndex
from scheduler.plugins.devices.kinds import CLAIM
from tests.support import make_node, make_pod
from tests.support.device_cluster import DeviceHarness, gpu_nodes, with_claim
from tests.support.devices import choice, claiming, gpus, make_resource_claim, make_slice, reserved_for
from tests.support.engine import TERMINATING, built_in, edited, with_args
from tests.support.gangs import LABEL, make_group

PREEMPTS = with_args(DefaultPreemption={"preemptForDevices": True})


def gang(name, size, count=1, **pod):
    members = (
        with_claim(f"{name}-{i}", choice(count), pod={"labels": {LABEL: name}, **pod}) for i in range(size)
    )
    return [make_group(name, size), *(obj for pair in members for obj in pair)]


def until_the_allocation_is_sent(harness):
    harness.step()
    harness.answer_writes()
    write = harness.writes.pop()
    assert write.method == "PUT"
    return write


def theirs(name, device):
    """A claim as another scheduler has allocated it."""
    result = {"request": "r0", "driver": "gpu.example.com", "pool": "n0", "device": device}
    return make_resource_claim(name) | {"status": {"allocation": {"devices": {"results": [result]}}}}


@pytest.mark.parametrize("ending", ["lands", "refused", "overtaken"])
def test_a_write_in_doubt_keeps_its_device_even_when_its_pod_is_gone(ending):
    harness = DeviceHarness(*gpu_nodes(1), *with_claim("p"))
    write = until_the_allocation_is_sent(harness)
    harness.remove("p")
    harness.put(*with_claim("q"))
    assert not harness.settle(1000)
    if ending == "lands":
        harness.show(harness.apply(write))
        assert not harness.settle(11)
        harness.release_claims()
    elif ending == "refused":
        harness.engine.write_refused(write, "no")
    else:
        harness.put(harness.claims["p"])
        assert write.is_moot
    assert (harness.settle(11), harness.devices()) == ({"q": 1}, {"q": ["n0/gpu-0"]})


def test_an_edit_to_the_claim_only_makes_the_write_be_made_anew():
    harness = DeviceHarness(*gpu_nodes(1), *with_claim("p"))
    harness.step()
    harness.put(edited(harness.claims["p"], metadata={"finalizers": ["example.com/mine"]}))
    assert (harness.settle(), harness.why) == ({"p": 1}, {})
    assert len(harness.claims["p"]["metadata"]["finalizers"]) == 2


@pytest.mark.parametrize(
    ("news", "words"),
    [
        (
            theirs("other", "gpu-0"),
            "device gpu.example.com/n0/gpu-0 of claim default/p stopped being available",
        ),
        (make_slice("n0", gpus(1, start=1), generation=2), "stopped being available"),
        (theirs("p", "gpu-1"), "claim default/p got allocated elsewhere in the meantime"),
        (edited(make_resource_claim("p"), metadata=TERMINATING), "got deleted in the meantime"),
        (edited(make_resource_claim("p"), metadata={"uid": "new"}), "got deleted in the meantime"),
    ],
)
def test_news_during_a_wait_ends_the_attempt_before_anything_is_written(news, words):
    opened = []
    gate = built_in(permit=lambda *_: None if opened else Wait(60))
    harness = DeviceHarness(*gpu_nodes(2), *with_claim("p"), plugins=[gate])
    harness.step()
    opened.append(True)
    harness.put(news)
    harness.engine.pause(frozenset(["default"]))
    harness.step(1)
    harness.step(1)
    assert (words in harness.why["p"], harness.writes, harness.holds_nothing()) == (True, [], True)


@pytest.mark.parametrize("is_taken", [False, True])
def test_an_allocation_waits_until_the_watch_has_caught_up(is_taken):
    harness = DeviceHarness(*gpu_nodes(1), *with_claim("p"))
    harness.step()
    harness.engine.upsert(Served(CLAIM.key, current=False), harness.now)
    # The backlog begins with the finalizer.
    harness.answer_writes()
    assert harness.writes == []
    if is_taken:
        harness.put(theirs("other", "gpu-0"))
    harness.engine.upsert(Served(CLAIM.key), harness.now)
    assert (harness.settle(), harness.given_twice()) == ({} if is_taken else {"p": 1}, [])


def test_a_pod_whose_bind_is_refused_gives_its_device_back():
    harness = DeviceHarness(*gpu_nodes(1), *with_claim("p"), *with_claim("q"))
    assert (harness.settle(refusing=["p"]), harness.devices()) == ({"q": 1}, {"q": ["n0/gpu-0"]})


def test_a_pod_does_not_count_on_a_claim_that_is_being_freed():
    harness = DeviceHarness(*gpu_nodes(1), *with_claim("p"))
    harness.show(harness.apply(until_the_allocation_is_sent(harness)))
    harness.step()
    harness.refuse(harness.unanswered.pop())
    harness.step()
    harness.step(11)
    assert ("in the process of being allocated" in harness.why["p"], harness.unanswered) == (True, [])
    assert harness.settle(11) == {"p": 1}


def test_a_new_leader_binds_a_pod_whose_claim_is_written_already():
    first = DeviceHarness(*gpu_nodes(1, 1), *with_claim("p"))
    claim = first.apply(until_the_allocation_is_sent(first))
    second = DeviceHarness(*gpu_nodes(1, 1), claim, first.manifests["p"])
    second.step()
    assert ([bind.node for bind in second.unanswered], second.writes) == ([first.devices()["p"][0][:2]], [])


def test_a_new_leader_frees_the_devices_of_a_pod_whose_other_claim_is_gone():
    pod = make_pod("p", resourceClaims=claiming("a", "b"))
    first = DeviceHarness(*gpu_nodes(2), make_resource_claim("a"), make_resource_claim("b"), pod)
    second = DeviceHarness(*gpu_nodes(2), first.apply(until_the_allocation_is_sent(first)), pod)
    assert (second.settle(), second.devices()) == ({}, {})
    second.put(make_resource_claim("a"))
    assert second.settle(11) == {"p": 1}


@pytest.mark.parametrize(
    ("policy", "disabled"), [("Never", []), ("PreemptLowerPriority", [{"name": "DefaultPreemption"}])]
)
def test_a_pod_that_cannot_preempt_leaves_the_full_node_that_it_waited_on(policy, disabled):
    first = DeviceHarness(*gpu_nodes(1), *with_claim("p", pod={"cpu": 1, "preemptionPolicy": policy}))
    claim = first.apply(until_the_allocation_is_sent(first))
    pod = first.manifests["p"] | {"status": {"nominatedNodeName": "n0"}}
    nodes = *gpu_nodes(1, 1), make_pod("filler", cpu=4, node="n0")
    second = DeviceHarness(*nodes, claim, pod, profile={"plugins": {"postFilter": {"disabled": disabled}}})
    assert (second.settle() + second.settle(11), second.devices()) == ({"p": 1}, {"p": ["n1/gpu-0"]})


def test_a_gang_that_does_not_fit_writes_nothing_and_holds_nothing():
    harness = DeviceHarness(*gpu_nodes(2, 1), *gang("g", 4))
    harness.step()
    assert (harness.writes, harness.why["g-0"].startswith("PodGroup default/g: 3 of 4 fit")) == ([], True)
    harness.put(*with_claim("p", choice(2)))
    assert harness.settle() == {"p": 1}
    harness.put(make_node("n2"), make_slice("n2", gpus(3)))
    assert (harness.settle(11), harness.given_twice()) == ({"g": 4}, [])


def test_a_gang_that_fails_after_some_writes_gives_all_back():
    harness = DeviceHarness(*gpu_nodes(3), *gang("g", 3))
    harness.step()
    harness.answer_writes()
    harness.engine.write_refused(harness.writes.pop(), "denied")
    harness.show(harness.apply(harness.writes.pop()))
    harness.step()
    assert 'running PreBind plugin "DynamicResources": denied' in harness.why["g-0"]
    assert (harness.settle(), harness.devices()) == ({}, {})
    assert harness.settle(11) == {"g": 3}


def test_a_member_whose_bind_fails_keeps_its_device_while_the_others_run():
    harness = DeviceHarness(*gpu_nodes(2), *gang("g", 2), *with_claim("p"))
    assert harness.settle(refusing=["g-1"]) == {"g": 1}
    assert harness.settle(11) == {"g": 1}


def test_a_gang_shares_one_claim_with_one_allocation():
    members = [make_pod(f"g-{i}", labels={LABEL: "g"}, resourceClaims=claiming("c")) for i in range(5)]
    harness = DeviceHarness(*gpu_nodes(1, 1), make_resource_claim("c"), make_group("g", 5), *members)
    assert (harness.settle(), len(reserved_for(harness.claims["c"]))) == ({"g": 5}, 5)
    assert len({pod["spec"]["nodeName"] for pod in harness.manifests.values()}) == 1


def test_a_gang_frees_an_allocation_that_pins_a_member_to_a_full_node():
    first = DeviceHarness(*gpu_nodes(2), *gang("g", 2, cpu=1))
    first.apply(until_the_allocation_is_sent(first))
    nodes = *gpu_nodes(2, 2), make_pod("filler", cpu=4, node="n0")
    second = DeviceHarness(*nodes, *first.claims.values(), make_group("g", 2), *first.manifests.values())
    assert second.settle() + second.settle(11) == {"g": 2}


def test_the_257th_user_of_a_claim_is_told_so():
    pods = [make_pod(f"p{i}", resourceClaims=claiming("c")) for i in range(257)]
    fabric = make_slice(None, gpus(1), pool="fabric", allNodes=True)
    harness = DeviceHarness(*(make_node(name) for name in "abc"), fabric, make_resource_claim("c"), *pods)
    assert (len(harness.settle()), "has 256 users" in harness.why["p256"]) == (256, True)


def running(harness, *names, count=1, **pod):
    for name in names:
        harness.put(*with_claim(name, choice(count), pod=pod))
        assert harness.settle() == {name: 1}


def test_by_default_a_pod_preempts_for_room_but_not_for_devices():
    harness = DeviceHarness(*gpu_nodes(2))
    running(harness, "low", cpu=4)
    harness.put(*with_claim("two", choice(2), pod={"priority": 9}))
    assert (harness.settle(), harness.evicted) == ({}, [])
    harness.put(*with_claim("one", pod={"priority": 9, "cpu": 1}))
    assert (harness.settle(), harness.evicted) == ({}, ["low"])


def test_preemption_takes_the_fewest_holders_and_waits_for_their_devices():
    harness = DeviceHarness(*gpu_nodes(4), make_pod("bystander", node="n0"), profile=PREEMPTS)
    running(harness, "a", "b", priority=1)
    running(harness, "c", priority=2)
    harness.put(*with_claim("p", choice(3), pod={"priority": 9}))
    assert (harness.settle(), sorted(harness.evicted)) == ({}, ["a", "b"])
    harness.remove("a", "b")
    harness.put(*with_claim("thief", pod={"priority": 1}))
    # The claim controller is slow.
    assert (harness.settle(11), harness.settle(400), len(harness.evicted)) == ({}, {}, 2)
    harness.engine.pause(frozenset(["default"]))
    harness.release_claims()
    assert harness.feasible(harness.manifests["thief"]) == []
    harness.engine.pause(frozenset())
    assert (harness.settle(11), harness.given_twice()) == ({"p": 1}, [])


@pytest.mark.parametrize(("other_priority", "victims"), [(0, ["a", "b"]), (99, [])])
def test_a_shared_claim_is_freed_only_if_all_its_users_are_victims(other_priority, victims):
    users = (
        make_pod(n, resourceClaims=claiming("c"), priority=p) for n, p in (("a", 0), ("b", other_priority))
    )
    harness = DeviceHarness(*gpu_nodes(1), make_resource_claim("c"), *users, profile=PREEMPTS)
    harness.settle()
    harness.put(*with_claim("p", pod={"priority": 9}))
    assert (harness.settle(), sorted(harness.evicted)) == ({}, victims)


@pytest.mark.parametrize("labels", [{}, {LABEL: "g"}])
def test_a_claim_that_the_preemptor_shares_with_a_victim_frees_nothing(labels):
    harness = DeviceHarness(*gpu_nodes(1), make_group("g", 1), make_resource_claim("own"), profile=PREEMPTS)
    running(harness, "low")
    harness.put(make_pod("p", priority=9, labels=labels, resourceClaims=claiming("low", "own")))
    assert (harness.settle(), harness.settle(11), harness.evicted) == ({}, {}, [])


@pytest.mark.parametrize(("size", "victims"), [(4, 1), (5, 2), (9, 0)])
def test_a_gang_evicts_only_as_many_holders_as_it_needs_and_none_in_vain(size, victims):
    harness = DeviceHarness(*gpu_nodes(4, 4), profile=PREEMPTS)
    running(harness, "a", "b", count=4)
    harness.put(*gang("g", size, priority=9))
    assert (harness.settle(), harness.settle(11), len(harness.evicted)) == ({}, {}, victims)
    harness.remove(*harness.evicted)
    assert (harness.settle(11), len(harness.evicted), len(harness.cluster.nominees.pods)) == (
        {},
        victims,
        victims and size,
    )
    harness.release_claims()
    assert (sum(harness.settle(11).values()), harness.given_twice()) == (victims and size, [])


def test_preemption_finds_the_one_node_that_will_do_among_many():
    harness = DeviceHarness(*gpu_nodes(*[1] * 100), profile=PREEMPTS)
    running(harness, *(f"low-{i}" for i in range(100)))
    harness.put(*(make_pod(f"high-{i}", cpu=4, node=f"n{i}", priority=99) for i in range(99)))
    harness.put(*with_claim("p", pod={"priority": 9, "cpu": 1}))
    for _ in range(20):
        harness.settle(11)
    assert [harness.manifests[name]["spec"]["nodeName"] for name in harness.evicted] == ["n99"]


class Storm(DeviceHarness):
    """Writes and Bindings are late, lost or refused, and the watch on claims lags."""

    def __init__(self, seed):
        self.rng, self.unseen, self.made = random.Random(seed), [], 0
        self.is_calm = False
        flaky = built_in(
            permit=lambda *_: Reject("no") if not self.is_calm and self.rng.random() < 0.05 else None
        )
        super().__init__(*gpu_nodes(3, 2, 4), plugins=[flaky], profile=self.profile(seed), seed=seed)

    @staticmethod
    def profile(seed):
        return PREEMPTS if seed % 2 else None

    def show(self, claim):
        self.unseen.append(claim)

    def put(self, *objects):
        for obj in objects:
            if obj["kind"] == "ResourceClaim":
                self.show(self.store(obj))
            else:
                super().put(obj)

    def arrive(self):
        rng, self.made = self.rng, self.made + 1
        name, priority = f"p{self.made}", rng.randrange(3)
        if rng.random() < 0.2:
            self.put(*gang(name, rng.randint(2, 3), priority=priority))
        elif self.claims and rng.random() < 0.3:
            self.put(make_pod(name, resourceClaims=claiming(rng.choice(sorted(self.claims)))))
        else:
            self.put(*with_claim(name, choice(rng.randint(1, 2)), pod={"priority": priority}))

    def confirm(self, bind):
        if bind.pod.name in self.manifests:
            for ref in bind.pod.devices.claims:
                assert bind.pod.name in reserved_for(self.claims[ref.claim])
                assert all(device.startswith(bind.node) for device in self.devices()[ref.claim])
        super().confirm(bind)

    def turn(self):
        rng, faulty = self.rng, not self.is_calm and self.rng.random() < 0.15
        match rng.randrange(8):
            case 0 if not self.is_calm:
                self.arrive()
            case 1 if self.manifests and faulty:
                self.remove(rng.choice(sorted(self.manifests)))
            case 2 | 3 if self.writes:
                write = self.writes.pop(rng.randrange(len(self.writes)))
                if faulty:
                    self.engine.write_refused(write, "denied")
                elif claim := self.apply(write):
                    self.show(claim)
            case 4 | 5 if self.unseen:
                DeviceHarness.show(self, self.unseen.pop(0))
            case 6 if self.unanswered:
                (self.refuse if faulty else self.confirm)(self.unanswered.pop(0))
            case 7:
                self.remove(*(name for name in dict.fromkeys(self.evicted) if name in self.manifests))
                self.release_claims()
        self.step(rng.choice([0, 0, 0.1, 2]))
        assert not self.given_twice()
        for name, pod in self.manifests.items():
            for ref in pod["spec"]["resourceClaims"] if pod["spec"].get("nodeName") else ():
                assert name in reserved_for(self.claims[ref["resourceClaimName"]])


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("storms") // 4))


def test_through_any_faults_no_device_is_given_twice_or_leaked(seed):
    storm = Storm(seed)
    for _ in range(300):
        storm.turn()
    storm.is_calm = True
    for _ in range(600):
        storm.turn()
    assert not any((storm.writes, storm.unseen, storm.unanswered, storm.cluster.assumed))
    bound = {name for name, pod in storm.manifests.items() if pod["spec"].get("nodeName")}
    nominated = {pod.name for pod in storm.cluster.nominees.pods}
    for name in storm.devices():
        users = set(reserved_for(storm.claims[name]))
        assert set() < users <= bound | nominated
    device_index = storm.cluster.get_index(DeviceIndex)
    assert (device_index.intents._intents, device_index.intents.failures) == ({}, {})
    assert device_index.inventory.taken.sum() == sum(map(len, storm.devices().values()))
    for name, pod in storm.manifests.items():
        assert name in bound or LABEL in pod["metadata"]["labels"] or not storm.feasible(pod)
