"""Runs `async def` tests on a loop whose clock jumps to the next timer, so that nothing really sleeps."""

import asyncio
import inspect
import selectors
import time

import pytest


class JumpingSelector(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for something that will never happen"
        self.now += timeout
        return super().select(0)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    selector = JumpingSelector()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: selector.now)
        patch.setattr("scheduler.kube.lease._steady", lambda: selector.now)
        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
            runner.run(test(**arguments))
    return True
