"""One contender's run of a scenario with trouble: how do the pods of another namespace fare?"""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.health import Health, LoopLag
from benchmarks.measure import attached, start, warm_up
from benchmarks.observe import BindWatch, memory_mib, wait_until
from benchmarks.scenarios import BERTH
from benchmarks.verify import verify
from scheduler.sandbox.control_plane import ControlPlane
from tests.support import tenants

_TIMEOUT = 180
# After the last pod has arrived.
_GRACE_SECONDS = 20


def measure_bystanders(scenario, contender, etcd_data, attach=None):
    with ControlPlane(etcd_data=etcd_data) as plane:
        warm_up(plane)
        with scenario.trouble.around(plane):
            result = _run(plane, scenario, contender, attach)
        expected = result["bound"] if scenario.trouble.may_starve else scenario.pods
        _, result["problems"] = verify(plane.api, expected, scenario.rule)
    return result


def _run(plane, scenario, contender, attach):
    trouble, observers = scenario.trouble, []
    with contextlib.ExitStack() as stack:
        watch = stack.enter_context(contextlib.closing(BindWatch(plane, None, names=True)))
        process = start(plane, scenario, contender)
        stack.callback(process.kill)
        stack.enter_context(attached(attach, process.pid, scenario.name))
        deadline = time.monotonic() + _TIMEOUT
        if contender == BERTH:
            health = stack.enter_context(contextlib.closing(Health(plane, process)))
            wait_until(lambda: health.leads, "the lease", process, deadline)
            observers = [LoopLag(process).figures, health.probes]
        trouble.begin(plane.api, process, deadline)

        stop = threading.Event()
        arrivals = stack.enter_context(ThreadPoolExecutor(1)).submit(_arrive, plane.api, scenario, stop)
        stack.callback(stop.set)
        result = trouble.figures(plane.api, process, deadline)
        sent_at = arrivals.result()

        end = time.monotonic() + _GRACE_SECONDS
        wait_until(
            lambda: watch.count() == scenario.pods or time.monotonic() > end, "binds", process, end + 60
        )
        process.check_running()
        for figures in observers:
            result |= figures()
        result["peak_mib"] = memory_mib(process.pid)
    bound_at = dict(zip(watch.names, watch.times, strict=True))
    return result | {
        "pods": scenario.pods,
        "bound": len(bound_at),
        # For a pod that was never bound, this is how long it had waited when the run ended.
        "longest_wait_s": max(bound_at.get(name, end) - at for name, at in sent_at.items()),
    }


def _arrive(api, scenario, stop):
    """Returns when each pod's creation was sent, by name."""
    began, sent_at = time.monotonic(), {}
    for i in range(scenario.pods):
        if stop.wait(began + i - time.monotonic()):
            break
        scenario.trouble.each_second(api, i)
        pod = tenants.bystander(i)
        sent_at[pod["metadata"]["name"]] = time.monotonic()
        api.create(pod)
    return sent_at
