import pytest

from scheduler.engine.effects import BindPod, ReportFailure
from scheduler.kube.errors import NoAnswer, NotSent
from scheduler.service.effects.binder import Binder
from tests.support import make_node, make_pod
from tests.support.engine import bound, edited
from tests.support.service import OK, Late, Script, ServiceHarness, at, refused

POD = at(1, make_pod("p", cpu="1"))
UID = POD["metadata"]["uid"]


class Binding(ServiceHarness):
    def __init__(self, *replies, then=None, pods=(POD,)):
        super().__init__(make_node("n"), *pods)
        self.api = Script(*replies, then=then)
        self.binder = Binder(self.engine, self.api, self.events, self.tasks, self.metrics, lambda: None, 2)
        for effect in self.effects(BindPod):
            self.binder.bind(effect)

    async def settle(self, seconds=60):
        await super().settle(seconds)
        self.binder.report_bound()
        await super().settle(0.01)

    @property
    def keeps_room(self):
        return UID in self.engine.cluster.assumed

    def failures(self):
        return [effect.message for effect in self.engine.take_effects() if isinstance(effect, ReportFailure)]


async def test_a_binding_names_the_version_that_was_scheduled():
    rig = Binding(OK)
    await rig.settle()
    (request,) = rig.api.requests
    assert request.body["metadata"] == {"name": "p", "uid": UID, "resourceVersion": "1"}
    assert request.body["target"]["name"] == "n"
    assert (rig.event_reasons, rig.keeps_room, rig.binder.in_flight) == (["Scheduled"], True, 0)


async def test_bindings_beyond_the_limit_wait_their_turn():
    rig = Binding(then=Late(1, OK), pods=[make_pod(f"p{i}") for i in range(5)])
    await rig.settle(0.5)
    assert (len(rig.api.requests), rig.binder.in_flight) == (2, 5)
    await rig.settle()
    assert (rig.event_reasons, rig.binder.in_flight) == (["Scheduled"] * 5, 0)


@pytest.mark.parametrize("error", [refused(403), NotSent("no"), refused(429, retry_after="30")])
async def test_a_clear_refusal_frees_the_room_at_once(error):
    rig = Binding(error)
    await rig.settle()
    assert rig.api.calls == ["POST binding"]
    assert rig.failures() == ['running Bind plugin "DefaultBinder": no']
    assert (rig.event_reasons, rig.keeps_room) == ([], False)


async def test_a_short_throttle_is_waited_out_but_not_for_ever():
    rig = Binding(then=refused(429, retry_after="1"))
    await rig.settle()
    assert [request.at - rig.api.requests[0].at for request in rig.api.requests] == [0, 1, 2, 3, 4, 5]
    assert not rig.keeps_room


async def test_after_a_harmless_edit_it_is_sent_again_for_the_new_version():
    rig = Binding(refused(409), at(2, POD), OK)
    await rig.settle()
    assert rig.api.calls == ["POST binding", "GET p", "POST binding"]
    assert rig.api.requests[-1].body["metadata"]["resourceVersion"] == "2"
    assert rig.event_reasons == ["Scheduled"]


async def test_after_any_other_edit_the_pod_goes_back_to_the_queue():
    rig = Binding(refused(409), at(2, edited(POD, spec={"nodeSelector": {"a": "b"}})))
    await rig.settle()
    assert rig.api.calls == ["POST binding", "GET p"]
    assert (len(rig.failures()), rig.keeps_room) == (1, False)


@pytest.mark.parametrize("error", [refused(409), refused(500), NoAnswer("lost")])
@pytest.mark.parametrize(
    ("found", "events"),
    [(bound(POD, "n"), ["Scheduled"]), (bound(POD, "other"), []), (refused(404), []), (make_pod("p"), [])],
    ids=["ours", "elsewhere", "gone", "made again"],
)
async def test_a_pod_found_bound_or_gone_is_left_for_the_watch_to_correct(error, found, events):
    rig = Binding(error, found)
    await rig.settle()
    assert (rig.event_reasons, rig.failures(), rig.keeps_room, rig.binder.in_flight) == (events, [], True, 0)


async def test_a_binding_in_doubt_keeps_its_room_until_it_is_fenced():
    rig = Binding(NoAnswer("lost"), POD, Late(10, OK), at(2, POD))
    await rig.settle(5)
    assert rig.keeps_room
    await rig.settle()
    assert rig.api.calls == ["POST binding", "GET p", "PATCH status", "GET p"]
    assert rig.api.requests[2].body["metadata"] == {"uid": UID, "resourceVersion": "1"}
    assert (len(rig.failures()), rig.keeps_room) == (1, False)


@pytest.mark.parametrize("first_look", [POD, refused(500)])
@pytest.mark.parametrize("lands", [False, True])
async def test_a_conflict_with_no_edit_may_be_an_error_of_etcd_and_is_fenced(first_look, lands):
    fence, last_look = (refused(409), bound(POD, "n")) if lands else (OK, POD)
    rig = Binding(refused(409), first_look, POD, Late(10, fence), at(2, last_look))
    await rig.settle(5)
    assert (rig.keeps_room, rig.binder.room) == (True, 2)
    await rig.settle()
    assert rig.api.calls == ["POST binding", "GET p", "GET p", "PATCH status", "GET p"]
    assert (rig.keeps_room, rig.event_reasons) == (lands, ["Scheduled"] * lands)


async def test_a_fence_that_changed_nothing_is_written_again():
    rig = Binding(NoAnswer("lost"), POD, OK, POD, POD, OK, at(2, POD))
    await rig.settle()
    assert (rig.api.calls.count("PATCH status"), rig.keeps_room) == (2, False)


async def test_a_binding_that_beats_the_fence_has_succeeded():
    rig = Binding(NoAnswer("lost"), POD, refused(409), at(2, bound(POD, "n")))
    await rig.settle()
    assert (rig.event_reasons, rig.failures()) == (["Scheduled"], [])


async def test_while_the_server_is_away_the_doubt_lasts_until_the_watch_ends_it():
    rig = Binding(then=NoAnswer("lost"))
    await rig.settle(300)
    assert (rig.keeps_room, rig.binder.in_flight, rig.binder.room) == (True, 1, 2)
    rig.put(bound(POD, "n"))
    await rig.settle()
    assert (rig.event_reasons, rig.binder.in_flight) == (["FailedScheduling", "Scheduled"], 0)


async def test_an_event_says_once_what_the_condition_cannot():
    rig = Binding(refused(500, "webhook down"), *[POD, refused(500)] * 5)
    await rig.settle()
    (event,) = rig.event_api.requests
    assert event.body["note"].startswith("the binding to n is in doubt")
    assert event.body["note"].endswith("webhook down")


async def test_a_conflict_that_cannot_be_looked_into_waits_outside_the_window():
    rig = Binding(refused(409), refused(500), Late(10, at(2, POD)))
    await rig.settle(5)
    assert (rig.keeps_room, rig.binder.room) == (True, 2)
    await rig.settle()
    assert (rig.api.calls, rig.keeps_room) == (["POST binding", "GET p", "GET p"], False)
