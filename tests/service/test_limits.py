"""The bounds on requests: how many at once, and how many a second."""

import asyncio
import time

import pytest

from scheduler.kube.access import Right, missing
from scheduler.kube.errors import Refused
from scheduler.kube.work_queue import WorkQueue
from scheduler.kube.writer import Writer
from tests.support.service import OK, Late, Script, refused


async def test_a_backlog_is_worked_in_order_by_no_more_tasks_than_the_limit():
    begun = []

    async def work(item):
        begun.append((item, asyncio.current_task()))
        await asyncio.sleep(1)

    queue = WorkQueue("test", work, 3, asyncio.create_task)
    for item in range(10):
        queue.submit("default", item)
    await asyncio.sleep(0.5)
    assert (queue.waiting, queue.unfinished) == (7, 10)
    await asyncio.sleep(10)
    assert [item for item, _ in begun] == list(range(10))
    assert (len({task for _, task in begun}), queue.unfinished) == (3, 0)


async def test_the_writer_sends_its_burst_and_then_keeps_to_its_rate():
    api = Script(then=OK)
    # Through a proxy, the writer hands its requests to the client.
    api.credentials = type("Credentials", (), {"proxy": "set"})
    writer = Writer(api, lambda: 30, qps=2, burst=3)
    started = time.monotonic()
    await asyncio.gather(*(writer.send("POST", str(i), {}) for i in range(6)))
    assert [request.at - started for request in api.requests] == [0, 0, 0, 0.5, 1, 1.5]
    assert [request.path for request in api.requests] == list("012345")


async def test_missing_rights_come_in_the_order_asked():
    rights = [Right(verb, "pods") for verb in ("get", "list", "watch")]
    api = Script(Late(1, OK), {"status": {"allowed": True}}, OK)
    assert await missing(api, rights) == [rights[0], rights[2]]


async def test_one_failed_review_ends_the_check():
    api = Script(then=Late(1, refused(401)))
    with pytest.raises(Refused):
        await missing(api, [Right("get", f"kind{i}") for i in range(20)])
    assert len(api.requests) == 16
