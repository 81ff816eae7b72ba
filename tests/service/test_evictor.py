import pytest

from scheduler.engine.effects import EvictVictims, ReportFailure
from scheduler.kube.errors import NoAnswer
from scheduler.service.effects.evictor import Evictor
from tests.support import make_node, make_pod
from tests.support.engine import TERMINATING, bound, edited, with_args
from tests.support.gangs import make_gang
from tests.support.service import OK, Late, Script, ServiceHarness, refused

NODE = make_node("n", cpu="2")
LOW = make_pod("low", cpu="1", node="n", priority=1)
MIDDLE = make_pod("middle", cpu="1", node="n", priority=2)
PREEMPTOR = make_pod("p", cpu="2", priority=10)


class Preempting(ServiceHarness):
    def __init__(self, *replies, then=None, by_eviction=False):
        profile = with_args(DefaultPreemption={"neverViolateBudgets": by_eviction})
        super().__init__(NODE, LOW, MIDDLE, PREEMPTOR, profile=profile)
        self.api = Script(*replies, then=then)
        self.evictor = Evictor(self.engine, self.api, self.events, self.tasks, lambda: None)
        (effect,) = self.effects(EvictVictims)
        self.evictor.evict(effect)
        self.refused = []
        eviction_failed = self.engine.eviction_failed

        def note_refusal(*arguments, refused):
            self.refused.append(refused)
            eviction_failed(*arguments, refused=refused)

        self.engine.eviction_failed = note_refusal

    def doomed(self):
        cluster = self.engine.cluster
        return sorted(cluster.pods[uid].name for uid in cluster.evicting)

    def failures(self):
        return [effect.message for effect in self.engine.take_effects() if isinstance(effect, ReportFailure)]


async def test_victims_are_marked_and_deleted_the_least_important_first():
    rig = Preempting(PREEMPTOR, then=OK)
    await rig.settle()
    assert rig.api.calls == ["GET p", "PATCH status", "DELETE low", "PATCH status", "DELETE middle"]
    assert rig.api.requests[1].body["status"]["conditions"][0]["type"] == "DisruptionTarget"
    assert rig.api.requests[2].body == {"preconditions": {"uid": LOW["metadata"]["uid"]}}
    assert (rig.event_reasons, rig.evictor.in_flight) == (["Preempted"] * 2, 0)


async def test_a_refusal_spares_the_rest_and_is_reported():
    rig = Preempting(PREEMPTOR, OK, OK, OK, refused(403))
    await rig.settle()
    assert rig.failures() == ["preemption: cannot evict default/middle: no"]
    assert (rig.doomed(), rig.evictor.in_flight) == (["low"], 0)


async def test_a_budgets_refusal_is_final():
    rig = Preempting(PREEMPTOR, refused(429), by_eviction=True)
    await rig.settle()
    assert rig.api.calls == ["GET p", "POST eviction"]
    assert (rig.failures(), rig.doomed()) == (["preemption: cannot evict default/low: no"], [])


@pytest.mark.parametrize("found", [refused(404), make_pod("low")], ids=["gone", "made again"])
@pytest.mark.parametrize("status", [404, 409, 422])
async def test_a_victim_that_went_by_itself_is_no_failure(status, found):
    rig = Preempting(PREEMPTOR, OK, refused(status), found, OK, OK)
    await rig.settle()
    assert (rig.api.calls[-1], rig.event_reasons, rig.failures()) == ("DELETE middle", ["Preempted"], [])


async def test_a_victim_whose_deletion_reply_was_lost_is_not_spared_while_the_watch_is_late():
    rig = Preempting(PREEMPTOR, OK, NoAnswer("lost"), PREEMPTOR, refused(404), refused(404), then=OK)
    await rig.settle()
    assert rig.api.calls[2:6] == ["DELETE low", "GET p", "PATCH status", "GET low"]
    assert (rig.doomed(), rig.refused) == (["low", "middle"], [])


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (409, 4), (422, 1)])
async def test_a_victim_that_is_still_there_was_refused_whatever_the_text(status, tries):
    rig = Preempting(*[PREEMPTOR, OK, refused(status, "druid-0 has a precious UID"), LOW] * tries)
    await rig.settle()
    assert rig.failures() == ["preemption: cannot evict default/low: druid-0 has a precious UID"]
    assert (rig.doomed(), rig.refused) == ([], [LOW["metadata"]["uid"]])


@pytest.mark.parametrize("replies", [[refused(403)], [PREEMPTOR, refused(500)] * 4])
async def test_only_a_clear_answer_about_the_victim_counts_as_its_refusal(replies):
    rig = Preempting(*replies)
    await rig.settle()
    assert (len(rig.failures()), rig.refused) == (1, [""])


@pytest.mark.parametrize(
    "found", [refused(404), bound(PREEMPTOR, "other"), edited(PREEMPTOR, metadata=TERMINATING)]
)
async def test_nothing_is_evicted_for_a_pod_that_no_longer_waits(found):
    rig = Preempting(found)
    await rig.settle()
    assert (rig.api.calls, rig.doomed(), rig.failures()) == (["GET p"], [], [])


async def test_the_preemptor_is_looked_up_even_if_the_first_victim_is_gone():
    rig = Preempting(refused(404), then=OK)
    rig.delete(LOW)
    await rig.settle()
    assert (rig.api.calls, rig.doomed()) == (["GET p"], [])


@pytest.mark.parametrize("deleted", [PREEMPTOR, NODE])
async def test_it_stops_half_way_once_the_room_is_not_needed(deleted):
    rig = Preempting(PREEMPTOR, OK, Late(2, OK))
    await rig.settle(1)
    rig.delete(deleted)
    await rig.settle()
    assert (rig.api.calls[-1], rig.doomed(), rig.failures()) == ("DELETE low", ["low"], [])


@pytest.mark.parametrize("error", [NoAnswer("lost"), refused(500), refused(429)])
async def test_a_deletion_is_repeated_after_another_look_at_the_preemptor(error):
    rig = Preempting(PREEMPTOR, OK, error, PREEMPTOR, then=OK)
    await rig.settle()
    assert rig.api.calls[:6] == ["GET p", "PATCH status", "DELETE low"] * 2
    assert (rig.event_reasons, rig.failures()) == (["Preempted"] * 2, [])


async def test_doubt_that_never_ends_gives_up_its_place():
    rig = Preempting(*[PREEMPTOR, refused(500)] * 4, by_eviction=True)
    await rig.settle()
    assert rig.api.calls == ["GET p", "POST eviction"] * 4
    assert (len(rig.failures()), rig.doomed(), rig.evictor.in_flight) == (1, [], 0)


class BreakingAGang(ServiceHarness):
    def __init__(self, *replies, then=OK):
        group, *members = make_gang("g", 2, node="n", priority=1)
        served = make_pod("p", cpu="1", priority=10)
        super().__init__(NODE, group, *members, served)
        self.api = Script(*(served if reply == "p" else reply for reply in replies), then=then)
        Evictor(self.engine, self.api, self.events, self.tasks, lambda: None).evict(
            *self.effects(EvictVictims)
        )

    def steps(self):
        return ["rehearse" if "dryRun" in (each.body or ()) else each.method for each in self.api.requests]


async def test_a_whole_gang_is_rehearsed_and_marked_before_its_first_member_goes():
    rig = BreakingAGang(OK, OK, "p")
    await rig.settle()
    assert rig.steps() == ["rehearse", "rehearse", "GET", "PATCH", "PATCH", "DELETE", "DELETE"]
    notes = [request.body["note"] for request in rig.event_api.requests]
    assert [note.partition(" on ")[2] for note in notes] == [
        "node n, with the whole of PodGroup default/g"
    ] * 2


async def test_a_gang_stays_whole_if_one_member_may_not_be_deleted():
    rig = BreakingAGang(OK, refused(403))
    await rig.settle()
    assert (rig.steps(), rig.engine.cluster.evicting) == (["rehearse"] * 2, set())


async def test_once_a_member_has_gone_the_others_go_whatever_becomes_of_the_preemptor():
    rig = BreakingAGang(OK, OK, "p", OK, OK, OK, refused(500))
    await rig.settle()
    assert rig.steps()[5:] == ["DELETE"] * 3
