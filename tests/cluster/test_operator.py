"""Stopping kopf at any moment of its start."""

import asyncio
import logging

import pytest

from benchmarks.distance import far_kubeconfig
from scheduler.controller.operator import Operator
from scheduler.kube import credentials
from scheduler.model.kinds import NODE
from tests.support import make_node

ROUND_TRIP = 0.1


@pytest.fixture
def far(cluster):
    return credentials.load(credentials.Source(str(far_kubeconfig(cluster.plane, ROUND_TRIP)), None))


def test_kopf_logs_no_error_when_it_is_stopped_with_requests_under_way(cluster, far, caplog):
    cluster.create(make_node("n"))

    async def stop_after(round_trips):
        logged_in, loop = asyncio.Event(), asyncio.get_running_loop()

        def log_in():
            loop.call_soon_threadsafe(logged_in.set)
            return far

        operator = Operator(NODE, log_in, lambda body: None)
        await operator.ensure(running=True)
        await logged_in.wait()
        await asyncio.sleep(round_trips * ROUND_TRIP)
        await operator.ensure(running=False)

    async def sweep():
        await asyncio.gather(*map(stop_after, range(8)))

    asyncio.run(sweep())

    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING] == []
