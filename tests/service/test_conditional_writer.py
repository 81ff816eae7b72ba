import json

import pytest

from scheduler.kube.errors import NoAnswer, NotSent
from scheduler.model import protobuf
from scheduler.model.async_writes import ConditionalWrite, Now
from scheduler.model.changes import Change
from scheduler.service.effects.conditional_writer import ConditionalWriter
from tests.support import make_pod
from tests.support.service import OK, Late, Script, ServiceHarness, refused

DOUBTS = [NoAnswer("lost"), refused(500), refused(504)]


def stored(version):
    return {"metadata": {"name": "c", "resourceVersion": str(version)}}


class Sending(ServiceHarness):
    """A write to the status of version 1 of an object."""

    def __init__(self, *replies, then=None, copies=1, **fields):
        super().__init__(make_pod("p"))
        [(pod, _)] = self.engine.pending()
        self.refusals = []
        self.api = Script(*replies, then=then)
        self.errands = ConditionalWriter(self.engine, self.api, self.events, self.tasks, lambda: None)
        usual = {"method": "PUT", "subresource": "status", "resource_version": "1", "body": {}}
        for _ in range(copies):
            self.write = ConditionalWrite(
                pod=pod, object_path="/claims/c", on_refusal=self._refused, **usual | fields
            )
            self.errands.send(self.write)

    def _refused(self, message):
        self.refusals.append(message)
        return Change.NONE

    @property
    def is_over(self):
        return not (self.errands.queue.unfinished or self.errands.in_doubt)


async def test_a_write_is_stamped_with_the_time_when_it_is_sent():
    rig = Sending(OK, body={"at": Now()})
    await rig.settle()
    assert (rig.api.calls, rig.refusals, rig.is_over) == (["PUT status"], [], True)
    assert json.loads(bytes(rig.api.requests[0].body))["at"].endswith("Z")


async def test_an_object_is_created_in_its_collection_and_may_be_there_already():
    rig = Sending(refused(409), stored(1), method="POST", subresource="", resource_version="")
    await rig.settle()
    assert (rig.api.calls, rig.refusals, rig.is_over) == (["POST claims", "GET c"], [], True)


async def test_writes_beyond_the_limit_wait_their_turn():
    rig = Sending(then=Late(1, OK), copies=40)
    await rig.settle(0.5)
    assert len(rig.api.requests) == 32
    await rig.settle()
    assert (len(rig.api.requests), rig.is_over) == (40, True)


async def test_a_clear_refusal_is_reported_at_once_without_the_parameters_that_it_quotes():
    rig = Sending(refused(422, 'spec: Invalid value: {"password":"x"}: field is immutable'))
    await rig.settle()
    assert (rig.api.calls, rig.refusals, rig.is_over) == (["PUT status"], ["spec"], True)


@pytest.mark.parametrize("error", [NotSent("no"), refused(401), refused(429)])
async def test_a_passing_refusal_is_tried_again_but_not_for_ever(error):
    rig = Sending(then=error)
    await rig.settle()
    assert (rig.api.calls, rig.refusals, rig.is_over) == (["PUT status"] * 5, ["no"], True)


async def test_a_conflict_with_a_newer_version_is_left_to_the_watch():
    rig = Sending(refused(409), stored(2))
    await rig.settle()
    assert (rig.api.calls, rig.refusals, rig.is_over) == (["PUT status", "GET c"], [], True)


async def test_a_conflict_that_changed_nothing_is_a_refusal_in_the_end():
    rig = Sending(*[refused(409), stored(1)] * 5)
    await rig.settle()
    assert (rig.refusals, rig.is_over) == (["no"], True)


async def test_a_conflict_that_cannot_be_looked_into_is_a_doubt():
    rig = Sending(refused(409), refused(500), Late(10, OK))
    await rig.settle(5)
    assert len(rig.errands.in_doubt) == 1
    await rig.settle()
    assert (rig.refusals, rig.is_over) == ([], True)


@pytest.mark.parametrize("error", DOUBTS)
@pytest.mark.parametrize("ending", [[OK], [refused(409), stored(2)]], ids=["applied now", "moved on"])
async def test_a_write_in_doubt_is_sent_again_until_its_version_is_gone(error, ending):
    rig = Sending(error, *ending)
    await rig.settle()
    assert (rig.api.calls[:2], rig.refusals, rig.is_over) == (["PUT status"] * 2, [], True)


@pytest.mark.parametrize("later", [*DOUBTS, refused(403), refused(404), NotSent("no")])
async def test_no_later_refusal_ends_a_doubt_and_an_event_says_so_once(later):
    rig = Sending(NoAnswer("lost"), then=later)
    await rig.settle(300)
    assert (len(rig.errands.in_doubt), rig.refusals, rig.event_reasons) == (1, [], ["FailedScheduling"])
    rig.write.is_moot = True
    await rig.settle()
    assert (rig.refusals, rig.is_over) == ([], True)


async def test_an_object_that_a_server_cannot_find_is_not_taken_to_have_moved_on():
    """In an upgrade, one API server of several may not serve its kind. No watch event would follow."""
    rig = Sending(then=refused(404))
    await rig.settle()
    assert (rig.refusals, rig.is_over) == (["no"], True)


async def test_a_write_that_is_moot_is_neither_sent_nor_reported():
    unsent, answered = Sending(), Sending(Late(10, refused(403)))
    unsent.write.is_moot = True
    await answered.settle(5)
    answered.write.is_moot = True
    await answered.settle()
    assert (unsent.api.calls, unsent.is_over, answered.refusals, answered.is_over) == ([], True, [], True)


async def test_an_edit_that_json_cannot_make_is_appended_as_protobuf_with_the_writes_own_version():
    def envelope(*fields):
        return b"k8s\0" + protobuf.field(2, *fields)

    rig = Sending(refused(422), envelope(b"stored"), OK, method="PATCH", appended=b"more")
    await rig.settle()
    assert (rig.api.calls, rig.refusals) == (["PATCH status", "GET c", "PUT status"], [])
    version = protobuf.field(1, protobuf.field(6, "1"))
    assert bytes(rig.api.requests[-1].body) == envelope(b"stored", b"more", version)


async def test_a_server_that_does_not_speak_protobuf_leaves_the_edit_refused():
    rig = Sending(*[refused(422), stored(1)] * 5, method="PATCH", appended=b"more")
    await rig.settle()
    assert (rig.refusals, rig.is_over) == (["the reply is not an object in protobuf"], True)
