"""The faults. Each is called in mid-burst, with the next Bindings held at the proxy, and ends its own fault.

Each also waits for a sign that it struck, so that none can pass by missing.
"""

import asyncio
import contextlib
import signal
import time
from collections import Counter
from functools import partial
from typing import NamedTuple

from scheduler.sandbox.api import identify
from scheduler.sandbox.errors import ApiError
from tests.chaos import workload
from tests.chaos.checker import GROUP_LABEL
from tests.chaos.proxy import Call, until
from tests.chaos.raising_plugin import POINTS
from tests.chaos.rig import LEASES, LONG_LEASE, NAMESPACE, SHORT_LEASE, install_crds, new_token, role_bindings
from tests.support import make_node
from tests.support.admission import refusing_binds
from tests.support.scraping import fetch, metric
from tests.support.storage import make_claim, make_class, make_volume, mounts


class Fault(NamedTuple):
    inject: object
    lease: tuple = LONG_LEASE
    stray_writes: int = 0
    # It mostly waits, so it runs only with --full-size.
    is_long: bool = False


FAULTS = {}


def fault(inject):
    FAULTS[inject.__name__] = Fault(inject)
    return inject


def strike(rig, rng, chosen, outcomes, times):
    """Give each outcome, in a seeded order, to `times` of the chosen calls. Other calls pass."""
    plan = [outcome for outcome in outcomes for _ in range(times)]
    rng.shuffle(plan)

    async def rule(call):
        return await plan.pop()(call) if plan and chosen(call) else None

    with rig.proxy.injecting(rule):
        rig.resume()
        rig.wait(lambda: not plan, "every planned fault to strike")


def refusing(code, message="injected fault", **headers):
    async def outcome(call):
        return call.refuse(code, message, **headers)

    return outcome


@contextlib.contextmanager
def counting(process, name, **labels):
    """Gives a function that says whether the counter has risen."""
    before = metric(process, name, **labels)
    yield lambda: metric(process, name, **labels) > before


@contextlib.contextmanager
def gap(rig):
    """No replica sees a pod or node change. Afterwards nodes come back at once, and pods only slowly."""
    closed, refused = [True], set()

    async def rule(call):
        if call.resource in ("pods", "nodes") and closed:
            refused.add((call.token, call.resource))
            return call.refuse(503)
        return await lagging_pods(call)

    with rig.proxy.injecting(rule):
        rig.proxy.each_watch(Call.cut, "pods", "nodes")
        rig.proxy.allow_binds()
        # One that was just being opened has escaped the first cut.
        rig.wait(
            lambda: not rig.proxy.each_watch(Call.cut, "pods", "nodes") and len(refused) >= 4,
            "the gap to open",
        )
        yield
        closed.clear()
        rig.wait(lambda: rig.proxy.each_watch(id, "pods") >= 2, "the pod watches to come back")


async def lagging_pods(call):
    async def late(response, data):
        call.deliver = None
        await asyncio.sleep(1.5)
        await response.write(data)

    if call.resource == "pods":
        call.deliver = late


@fault
def api_server_killed(rig, rng):
    rig.resume(rng.randint(8, 30))
    rig.plane.restart_api_server()


@fault
def etcd_killed(rig, rng):
    rig.resume(rng.randint(8, 30))
    rig.plane.restart_etcd()
    rig.wait(lambda: _succeeds(rig.api.list, "Namespace"), "the API server to find etcd again")


def _succeeds(call, *arguments, **options):
    with contextlib.suppress(ApiError):
        call(*arguments, **options)
        return True
    return False


def replies_lost_or_late(rng):
    async def lost(call):
        await call.forward()
        return call.drop()

    async def timed_out(call):
        await call.forward()
        return call.refuse(504)

    async def late(call):
        response = await call.forward()
        await asyncio.sleep(rng.uniform(0.3, 1))
        return response

    async def repeated(call):
        await call.forward()
        return await call.forward()

    return [lost, timed_out, late, repeated]


def arrivals_after_an_error(rig, rng, codes=(504,)):
    async def arrive(call):
        await asyncio.sleep(rng.choice([0, 0.05, 0.5, 1.5]))
        await call.forward()

    async def dropped(call):
        rig.proxy.later(arrive(call))
        return call.drop()

    async def refused(code, call):
        rig.proxy.later(arrive(call))
        return call.refuse(code)

    return [dropped, *(partial(refused, code) for code in codes)]


@fault
def bind_replies_lost_or_late(rig, rng):
    strike(rig, rng, lambda call: call.is_bind, replies_lost_or_late(rng), 8)


@fault
def binds_arrive_after_their_error(rig, rng):
    # The API server reports an error of etcd's during a Binding as a conflict.
    strike(rig, rng, lambda call: call.is_bind, arrivals_after_an_error(rig, rng, (504, 409)), 16)


@fault
def volume_writes_in_doubt(rig, rng):
    """There are as many volumes as claims, so one that stays set aside by mistake leaves a pod Pending."""
    # Volumes and claims outlive the run, and their names must not meet the next one's.
    disks = f"disks-{rng.getrandbits(32):x}"
    names = [f"{disks}-{i}" for i in range(16)]
    outcomes = [*replies_lost_or_late(rng), *arrivals_after_an_error(rig, rng), refusing(409), refusing(500)]
    controller = rig.plane.start_controller_manager(["persistentvolume-binder"])
    try:
        rig.api.create_all([make_class(disks), *(workload.reserved_node(name, disks) for name in names[:4])])
        rig.api.create_all(make_volume(name, disks, node=names[i % 4]) for i, name in enumerate(names))
        rig.api.create_all(make_claim(name, disks) for name in names)
        rig.api.create_all(
            workload.pod(name, volumes=mounts(name), **workload.within(disks)) for name in names
        )
        strike(rig, rng, lambda call: "/persistentvolumes/" in call.path, outcomes, 2)
        rig.come_to_rest()
    finally:
        controller.kill()
    volumes = [rig.api.get("PersistentVolumeClaim", name)["spec"].get("volumeName", "") for name in names]
    assert sorted(volumes) == sorted(names)
    nodes = [rig.api.get("Pod", name)["spec"].get("nodeName") for name in names]
    assert nodes == [names[names.index(volume) % 4] for volume in volumes]


@fault
def requests_refused(rig, rng):
    """Binds, status patches, evictions, Events, and the reads that settle a bind."""
    outcomes = [refusing(409), refusing(429, **{"Retry-After": "1"}), refusing(500), refusing(503)]
    strike(rig, rng, lambda call: "/pods/" in call.path or call.resource == "events", outcomes, 25)


@fault
def evictions_fail(rig, rng):
    """Until the preemptor has given up and said so."""

    async def rule(call):
        return call.refuse(500) if call.method == "DELETE" and "/pods/guarded" in call.path else None

    def gave_up():
        events = rig.api.list("Event", "default", fieldSelector=f"involvedObject.uid={uid}")
        return any("preemption: cannot evict default/guarded-" in event["message"] for event in events)

    for obj in workload.full_node("guarded", "guarded"):
        rig.api.create(obj)
    with rig.proxy.injecting(rule):
        uid = rig.api.create(workload.preemptor("thwarted", "guarded"))["metadata"]["uid"]
        rig.resume()
        rig.wait(gave_up, "the preemptor to give up")


@fault
def admission_refuses_binds(rig, rng):
    with refusing_binds(rig.api, "[02468]$", example="probe-0"):
        rig.resume()
        rig.wait(lambda: "not today" in rig.leader().process.log(), "a refused bind")


@fault
def namespace_terminating(rig, rng):
    side = workload.SIDE_NAMESPACE
    rig.api.create(workload.reserved_node("spare", "spare"))
    rig.api.create(workload.pod("doomed", namespace=side, **workload.within("spare")))
    namespace = rig.api.delete("Namespace", side)
    rig.wait(lambda: not _succeeds(rig.api.create, workload.pod("probe", namespace=side)), "admission")
    rig.resume()
    rig.wait(lambda: "because it is being terminated" in rig.leader().process.log(), "a refused bind")
    # As the namespace controller would.
    rig.api.request("DELETE", rig.api.path("Pod", None, side), {"gracePeriodSeconds": 0})
    rig.api.replace(namespace | {"spec": {"finalizers": []}}, "finalize")


@fault
def watches_cut(rig, rng):
    for _ in range(3):
        rig.wait(lambda: rig.proxy.each_watch(id, "pods"), "a pod watch")
        rig.proxy.allow_binds(rng.randint(5, 15))
        time.sleep(rng.uniform(0, 0.1))
        rig.proxy.each_watch(rng.choice([Call.cut, Call.truncate]))


@fault
def watches_split_mid_line(rig, rng):
    async def in_pieces(response, data):
        cuts = sorted(rng.sample(range(1, len(data)), 3))
        for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
            await response.write(data[start:end])
            await asyncio.sleep(0.002)

    assert rig.proxy.each_watch(lambda call: setattr(call, "deliver", in_pieces))
    rig.resume(40)
    rig.proxy.each_watch(Call.truncate, "pods", "nodes")


@fault
def watches_stalled(rig, rng):
    leader = rig.leader()
    rig.wait(lambda: rig.proxy.each_watch(id, "pods") >= 2, "the pod watches")
    # An idle standby would wait out the watch's own time limit, which the long run covers.
    rig.proxy.each_watch(lambda call: call.token in leader.tokens and call.stall())
    rig.resume()


@fault
def watches_and_a_continuation_expired(rig, rng):
    expired = set()

    async def rule(call):
        if call.resource == "pods" and call.query.get("limit", "1") != "1":
            call.query["limit"] = "50"
            if "continue" in call.query and call.token not in expired:
                expired.add(call.token)
                return call.refuse(410, "The provided continue parameter is too old")
        return None

    with rig.proxy.injecting(rule):
        rig.resume()
        rig.proxy.each_watch(Call.expire)
        rig.wait(lambda: len(expired) >= 2, "both replicas to meet an expired continuation")


@fault
def relist_from_a_lagging_server(rig, rng):
    """It answers from before the burst's binds whenever the request lets it, and its watches run late."""
    old = rig.api.list_with_version("Namespace")[1]

    async def rule(call):
        if (
            call.resource in ("pods", "nodes")
            and not call.is_watch
            and call.query.get("resourceVersion") == "0"
        ):
            call.query |= {"resourceVersion": old, "resourceVersionMatch": "Exact"}
        return await lagging_pods(call)

    leader = rig.leader().process
    with rig.proxy.injecting(rule), counting(leader, "berth_relists_total", resource="pods") as relisted:
        rig.resume(40)
        rig.proxy.each_watch(Call.expire, "pods", "nodes")
        rig.wait(relisted, "a relist")


@fault
def gap_pod_recreated_on_another_node(rig, rng):
    rig.api.create_all(workload.full_node("origin", "origin"))
    with gap(rig):
        rig.api.delete("Pod", "origin-0")
        rig.api.create(make_node("destination"))
        rig.api.create(workload.pod("origin-0", cpu=3, node="destination"))
        rig.api.create(workload.pod("successor", cpu=1, **workload.within("origin")))


@fault
def gap_node_deleted_before_its_pods_and_recreated(rig, rng):
    for obj in workload.full_node("phoenix", "phoenix"):
        rig.api.create(obj)
    with gap(rig):
        rig.api.delete("Node", "phoenix")
        for i in range(2):
            rig.api.delete("Pod", f"phoenix-{i}")
        # Now open to the whole backlog, with two of its old pods still there.
        rig.api.create(make_node("phoenix"))


@fault
def gap_preemptor_deleted_while_nominated(rig, rng):
    held, deleted, retried = [], [], []

    async def rule(call):
        if call.method == "DELETE" and "/pods/besieged" in call.path and not held:
            held.append(call)
            await until(lambda: deleted)
            return call.refuse(503)
        if deleted and (call.resource == "fickle" or "/pods/besieged" in call.path):
            retried.append(call)
        return None

    for obj in workload.full_node("besieged", "besieged"):
        rig.api.create(obj)
    with rig.proxy.injecting(rule):
        rig.api.create(workload.preemptor("fickle", "besieged"))
        rig.proxy.allow_binds()
        rig.wait(lambda: rig.api.get("Pod", "fickle")["status"].get("nominatedNodeName"), "the nomination")
        rig.wait(lambda: held, "an eviction")
        with gap(rig):
            deleted.append(rig.api.delete("Pod", "fickle"))
            rig.wait(lambda: retried, "the scheduler's next step")


@fault
def token_expires(rig, rng):
    old, rejected = {replica.tokens[-1] for replica in rig.replicas}, Counter()

    async def rule(call):
        if call.token not in old:
            return None
        rejected[call.is_bind] += 1
        return call.refuse(401, "Unauthorized")

    with rig.proxy.injecting(rule):
        rig.proxy.each_watch(Call.cut)
        rig.resume()
        rig.wait(lambda: rejected[True], "a rejected bind")
        for replica in rig.replicas:
            replica.give(new_token(rig.api, replica.account)[1])
        # The old tokens do not work again before the run is over.
        rig.come_to_rest()


@fault
def rbac_withdrawn_and_restored(rig, rng):
    leader, bindings = rig.leader().process, role_bindings()
    for binding in bindings:
        rig.api.delete(*identify(binding))
    try:
        rig.resume()
        rig.proxy.each_watch(Call.cut)
        rig.wait(lambda: "missing permission" in fetch(leader, "/readyz")[1], "/readyz to name a permission")
    finally:
        rig.api.create_all(bindings)


@fault
def crds_deleted_and_reinstalled(rig, rng):
    profile = {"apiVersion": "berth.dev/v1alpha1", "kind": "SchedulerProfile", "metadata": {"name": "again"}}
    rig.resume()
    # The rest of a gang's eviction would look needless, if its PodGroup went after the decision.
    outranked = f"{GROUP_LABEL}=outranked"
    rig.wait(lambda: not rig.api.list("Pod", labelSelector=outranked), "the outranked gang to be evicted")
    rig.plane.kubectl("delete", "crd", "--all")
    rig.api.create(workload.reserved_node("spare", "spare"))
    rig.api.create(workload.pod("waits-for-its-profile", schedulerName="again", **workload.within("spare")))
    install_crds(rig.plane)
    rig.api.create(profile | {"spec": {}})
    for obj in workload.gang("too-large", 5, **workload.within("spare")):
        rig.api.create(obj)
    rig.wait(lambda: "conditions" in rig.api.get("Pod", "too-large-4")["status"], "a verdict on the new gang")
    rig.wait(lambda: rig.api.get("Pod", "waits-for-its-profile")["spec"].get("nodeName"), "the new profile")
    rig.api.delete(*identify(profile))


@fault
def plugin_raises(rig, rng):
    header = {"apiVersion": "berth.dev/v1alpha1", "kind": "SchedulerProfile", "metadata": {"name": "berth"}}
    profile = header | {"spec": {"plugins": {"multiPoint": {"enabled": [{"name": "Raising"}]}}}}
    leader = rig.leader().process
    changes = leader.log().count("profiles changed")
    rig.api.create(profile)
    try:
        rig.wait(lambda: leader.log().count("profiles changed") > changes, "the profile")
        rig.api.create_all(workload.reserved_node(f"spare-{i}", "spare") for i in range(2))
        rig.api.create_all(
            workload.pod(f"unlucky-{i}", **workload.within("spare")) for i in range(len(POINTS))
        )
        rig.resume()
        rig.wait(lambda: all(f"raised in {point}" in leader.log() for point in POINTS), "each point to raise")
        rig.come_to_rest()
    finally:
        rig.api.delete(*identify(profile))


@fault
def scheduler_killed(rig, rng):
    leader = rig.leader()
    # The standby misses the leader's last binds, and must not take its next, slow watch for a quiet one.
    rig.proxy.each_watch(lambda call: call.token not in leader.tokens and call.stall(), "pods")
    with rig.proxy.injecting(lagging_pods):
        rig.resume(rng.randint(8, 30))
        depose(rig, leader)
        rig.come_to_rest()


def depose(rig, leader):
    leader.kill()
    # Once its last write has landed, there is no need to wait out its Lease.
    rig.wait(lambda: not any(rig.proxy.writing[token] for token in leader.tokens), "its last writes")
    rig.api.patch(LEASES, "berth", NAMESPACE, body={"spec": {"leaseDurationSeconds": 1}})


def leader_frozen_past_its_lease(rig, rng):
    leader = rig.leader()
    rig.resume(rng.randint(8, 30))
    leader.process.send_signal(signal.SIGSTOP)
    try:
        rig.wait(lambda: any(r.leads for r in rig.replicas if r is not leader), "the standby to take over")
    finally:
        leader.process.send_signal(signal.SIGCONT)
    rig.wait(lambda: leader not in rig.replicas, "the old leader to end")


# The freeze can fall between one request's check of the Lease and its send, which no client can prevent.
FAULTS["leader_frozen_past_its_lease"] = Fault(leader_frozen_past_its_lease, SHORT_LEASE, stray_writes=1)
