"""Faults in the life of a gang: while it is bound, while it is evicted, and while room is held for it."""

import asyncio

from scheduler.sandbox.api import identify
from tests.chaos import workload
from tests.chaos.faults import FAULTS, Fault, depose, fault
from tests.chaos.proxy import until
from tests.support.scraping import metric


@fault
def nomination_lands_after_its_room_is_given_away(rig, rng):
    """Two gangs fill a node. One is half bound, and must keep its room. The other's binds all fail."""
    binds, nominations, queued = set(), [], []

    def is_taken():
        return len(binds & {f"taker-{i}" for i in range(4)}) >= 2

    async def rule(call):
        name = call.path.split("/")[-2]
        if name == "failing-0" and b"crowded" in call.body and not call.is_bind and not nominations:
            nominations.append(call)
            await until(is_taken)
            response = await call.forward()
            # So that the watch shows the nomination before it can be withdrawn.
            await asyncio.sleep(0.5)
            return response
        if not call.is_bind or name in binds:
            return None
        binds.add(name)
        if name not in ("half-1", "failing-0", "failing-1"):
            return None
        await until(lambda: nominations if name == "failing-1" else queued)
        return call.refuse(403)

    pool = workload.within("crowded")
    rig.api.create(workload.reserved_node("crowded", "crowded"))
    rig.come_to_rest()
    with rig.proxy.injecting(rule):
        for gang in ("half", "failing"):
            for obj in workload.gang(gang, 2, **pool):
                rig.api.create(obj)
        rig.wait(lambda: {"half-1", "failing-0", "failing-1"} <= binds, "the gangs' binds")
        for i in range(4):
            rig.api.create(workload.pod(f"taker-{i}", cpu=1, **pool))
        queued.append(True)
        rig.wait(is_taken, "the failed gang's room to be taken")


@fault
def leader_killed_half_way_through_a_gangs_eviction(rig, rng):
    leader, spared = rig.leader(), f"/pods/halved-{rng.randrange(4)}"

    async def rule(call):
        is_eviction = call.method == "DELETE" and b"dryRun" not in call.body
        return (
            call.refuse(503) if is_eviction and spared in call.path and call.token in leader.tokens else None
        )

    def left():
        return len(rig.api.list("Pod", "default", labelSelector=f"{workload.GROUP_LABEL}=halved"))

    for obj in workload.running_gang("halved", "halved"):
        rig.api.create(obj)
    with rig.proxy.injecting(rule):
        rig.api.create(workload.preemptor("halver", "halved", cpu=1))
        rig.proxy.allow_binds()
        rig.wait(lambda: left() == 1, "all members but one to go")
        depose(rig, leader)
    rig.wait(lambda: not left(), "the next leader to finish the eviction")


def holds_end_with_their_owner_or_their_time(rig, rng):
    """Each hold is seen to keep a pod out, which must be bound once the hold has ended."""
    args = {"replacementSeconds": 10, "saveRoomAfterSeconds": 1}
    header = {"apiVersion": "berth.dev/v1alpha1", "kind": "SchedulerProfile", "metadata": {"name": "holding"}}
    profile = header | {"spec": {"pluginConfig": [{"name": "Coscheduling", "args": args}]}}
    ours = {"schedulerName": "holding"}

    def kept_out(name, pool, why):
        rig.api.create(workload.pod(name, cpu=2, **ours, **workload.within(pool)))
        rig.wait(lambda: why in str(rig.api.get("Pod", name)["status"]), f"{name} to be kept out")

    def let_in(name):
        rig.wait(lambda: rig.api.get("Pod", name)["spec"].get("nodeName"), f"{name} to be bound")

    rig.api.create(profile)
    try:
        rig.proxy.allow_binds()
        large = workload.gang("large", 2, cpu=2, **ours, **workload.within("saved"))
        blocker = workload.pod("blocker", cpu=1, node="saved")
        for obj in (
            *workload.running_gang("bereft", "bereft", **ours),
            workload.reserved_node("saved", "saved"),
        ):
            rig.api.create(obj)
        for obj in (blocker, *large):
            rig.api.create(obj)

        def saves():
            return metric(rig.leader().process, "berth_held_places", reason="saved")

        rig.wait(saves, "room to be saved")
        kept_out("passer", "saved", "room saved for PodGroup default/large")
        for obj in rng.choice([large[:1], large[1:]]):
            rig.api.delete(*identify(obj))
        let_in("passer")

        rig.api.delete("Pod", "bereft-0")
        kept_out("heir", "bereft", "room held for a replacement member of PodGroup default/bereft")
        depose(rig, rig.leader())
        let_in("heir")
        for i in (1, 2, 3):
            rig.api.delete("Pod", f"bereft-{i}")
        rig.come_to_rest()
    finally:
        rig.api.delete(*identify(profile))


FAULTS["holds_end_with_their_owner_or_their_time"] = Fault(
    holds_end_with_their_owner_or_their_time, is_long=True
)
