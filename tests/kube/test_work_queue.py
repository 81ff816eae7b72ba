"""How namespaces share a work queue. An item is its namespace and the seconds that it takes."""

import asyncio
import time
from collections import Counter

from scheduler.kube.work_queue import WorkQueue


class Work:
    def __init__(self, limit=4):
        self.queue = WorkQueue("test", self._work, limit, asyncio.create_task)
        self.begun = []
        self.running = Counter()

    def submit(self, namespace, count, seconds, **options):
        for _ in range(count):
            self.queue.submit(namespace, (namespace, seconds), **options)

    async def wait_and_review(self, seconds):
        await asyncio.sleep(seconds)
        self.queue.review(time.monotonic(), 1)
        await asyncio.sleep(0)

    async def _work(self, item):
        namespace, seconds = item
        self.begun.append(namespace)
        self.running[namespace] += 1
        await asyncio.sleep(seconds)
        self.running[namespace] -= 1


async def test_namespaces_take_turns():
    work = Work(limit=1)
    work.submit("a", 5, 1)
    work.submit("b", 2, 1)
    await asyncio.sleep(10)
    assert "".join(work.begun) == "aababaa"


async def test_a_slow_namespace_leaves_the_slots_to_others_and_goes_on():
    work = Work()
    work.submit("slow", 12, 10)
    await work.wait_and_review(2)
    assert (work.queue.load, work.queue.unfinished, work.queue.crowded()) == (0, 12, ["slow"])
    work.submit("other", 9, 0.5)
    await asyncio.sleep(0.1)
    assert work.running == {"slow": 4, "other": 4}
    await asyncio.sleep(30)
    assert (work.queue.unfinished, work.queue.crowded(), work.queue.slow) == (0, [], {"slow"})
    await work.wait_and_review(10)
    assert not work.queue.slow


async def test_prompt_jobs_end_the_slowness():
    work = Work()
    work.submit("a", 4, 3)
    work.submit("a", 100, 0.5)
    await work.wait_and_review(2)
    assert work.queue.slow == {"a"}
    await asyncio.sleep(3)
    assert not work.queue.slow
    assert work.queue.load == work.queue.unfinished > 0


async def test_one_late_job_gives_up_its_slot_and_blames_nobody():
    work = Work()
    work.submit("a", 1, 100)
    work.submit("a", 100, 0.3)
    await work.wait_and_review(2)
    assert (work.running["a"], work.queue.slow) == (5, set())


async def test_a_job_of_many_requests_has_longer():
    work = Work()
    work.submit("a", 4, 5, requests=6)
    await work.wait_and_review(4)
    assert (work.queue.load, work.queue.slow) == (4, set())


async def test_any_number_of_slow_namespaces_stay_within_the_bound_and_all_finish():
    work = Work()
    for i in range(30):
        work.submit(f"slow-{i}", 4, 20)
    most = 0
    while work.queue.unfinished:
        await work.wait_and_review(2)
        most = max(most, work.running.total())
    assert (most, len(work.begun), work.queue.load) == (4 + 16, 120, 0)


async def test_the_longest_backlog_is_shed():
    work = Work(limit=1)
    work.submit("a", 4, 1)
    work.submit("b", 1, 1)
    work.queue.shed()
    await asyncio.sleep(10)
    assert (Counter(work.begun), work.queue.load) == ({"a": 3, "b": 1}, 0)
