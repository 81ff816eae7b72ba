"""One run: a seed gives a workload and a schedule of faults, and the result is a history and a verdict."""

import asyncio
import gc
import hashlib
import math
import random
import traceback
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
from structlog.testing import capture_logs

from scheduler.config.load import KIND, build_config
from scheduler.config.registry import Registry
from scheduler.config.schema import API_VERSION
from scheduler.model.kinds import POD
from scheduler.simulation.clock import VirtualClock
from tests.chaos.violation import Violation
from tests.simulation.checks import CHECKED_RESOURCES, Checks
from tests.simulation.cluster import SimulatedCluster
from tests.simulation.cluster_faults import CLUSTER_FAULTS, delay_connection
from tests.simulation.failing_plugin import create_failing_plugin
from tests.simulation.request_faults import (
    MAX_WRITE_DELAY_SECONDS,
    RequestFaults,
    classify_request,
    send_error,
)
from tests.simulation.workloads import WORKLOAD_SECONDS, WORKLOADS, Pool, create_priority_classes

_FAULT_SECONDS = WORKLOAD_SECONDS + 2
# As in the chaos suite. A stalled watch takes up to 35 s to be noticed.
_REST_TIMEOUT_SECONDS = 120
# No delayed write or simulated controller acts after this long without a change.
_QUIET_SECONDS = MAX_WRITE_DELAY_SECONDS


class Result(NamedTuple):
    seed: int
    violations: list
    # Each entry is the time, the source and the details of a request, a change, a fault or a log record.
    history: list
    # Binds, evictions, leader changes, and each workload and fault by name.
    counts: Counter

    def compute_digest(self):
        return hashlib.sha256(msgspec.json.encode(self.history, enc_hook=repr)).hexdigest()


def run_simulation(seed):
    # One collection at the end is cheaper, and no finalizer runs at a time that the seed does not determine.
    gc.disable()
    try:
        return Simulation(seed).run()
    finally:
        gc.collect(0)
        gc.enable()


def run_without_history(seed):
    """For a worker process, whose result is pickled."""
    return run_simulation(seed)._replace(history=[])


@contextmanager
def seed_global_rng(seed):
    """Berth takes the jitter of retries and watch timeouts from the `random` module."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


class Simulation:
    def __init__(self, seed):
        self._seed = seed
        self.rng = rng = random.Random(seed)
        # With the highest cost, plans pause and time budgets run out.
        self.clock = clock = VirtualClock(read_cost_seconds=rng.choice([1e-6, 1e-6, 1e-4, 1e-3]))
        self.cluster = SimulatedCluster(clock, rng)
        # By the path of a list: the time until which it gets 503.
        self.unavailable_until = {}
        self._history = []
        self._counts = Counter()
        self._request_faults = RequestFaults(clock, rng, self._execute_request, self._record_fault)
        self._faults_end_time = clock.now + _FAULT_SECONDS
        # Each is a fault, and the count of Bindings and evictions at which it is injected.
        self._armed_faults = []
        self._write_count = 0
        # Every pod watch is this late, for as long as faults are injected.
        self._pod_watch_lag_seconds = rng.choice([0, 0, 0.1, 1.5, 2])
        self.cluster.network.handle_exchange = self._receive_exchange
        for resource in CHECKED_RESOURCES:
            self.cluster.store.subscribe(resource, self._record_change)

    def run(self):
        with (
            self.clock.replace_system_clock(),
            seed_global_rng(self._seed),
            capture_logs(processors=[self._record_log]) as log_records,
        ):
            self._checks = checks = Checks(self.cluster, log_records)
            build_replica_config = self._choose_config(self._generate_workloads())
            self._schedule_faults()
            for _ in range(2):
                self.clock.call_later(
                    self.rng.uniform(0, 0.5), self.cluster.start_replica, build_replica_config
                )
            try:
                self.clock.advance(_FAULT_SECONDS)
                self._armed_faults.clear()
                violations = self._wait_for_rest()
            except Exception as error:
                # One seed must not end a long run, and its history is needed to explain the exception.
                violations = [Violation("exception", repr(error), traceback.format_exc(limit=-3))]
            checks.stop()
            self.cluster.shut_down()
            violations = [*checks.find_safety_violations(), *violations]
        self._counts.update(
            binds=checks.checker.binds,
            evictions=checks.checker.evictions,
            leaders=sum(record["event"] == "took the lease" for record in log_records),
        )
        return Result(self._seed, violations, self._history, self._counts)

    def _generate_workloads(self):
        """Return the scheduler profile that they need."""
        create_priority_classes(self.cluster)
        weights = [weight for _, weight in WORKLOADS.values()]
        profile = {}
        for index, name in enumerate(self.rng.choices(list(WORKLOADS), weights, k=3)):
            # The quotas of two pools would lend to each other.
            if name == "quotas" and self._counts[name]:
                continue
            self._counts[name] += 1
            pool = Pool(self.cluster, self.rng, f"{name}-{index}")
            WORKLOADS[name][0](pool)
            profile |= pool.profile
        return profile

    def _choose_config(self, profile):
        """Return a function that builds the Config, since replicas must not share plugin instances."""
        plugins = []
        if self.rng.random() < 0.3:
            plugins.append(create_failing_plugin(self.rng, self._should_plugin_fail))
            enabled = {"multiPoint": {"enabled": [{"name": plugins[0].spec.name}]}}
            profile = profile | {"plugins": profile.get("plugins", {}) | enabled}
        document = {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile]}
        document["podMaxBackoffSeconds"] = self.rng.choice([1, 4])
        return lambda: build_config(document, registry=Registry(plugins))

    def _should_plugin_fail(self, pod):
        if should_fail := self.clock.now < self._faults_end_time and self.rng.random() < 0.15:
            self._record_fault("fail_plugin", pod.name)
        return should_fail

    def _schedule_faults(self):
        """Half start at a random time, and half while a Binding or an eviction is in flight."""
        rng = self.rng
        for fault in rng.choices(list(CLUSTER_FAULTS), list(CLUSTER_FAULTS.values()), k=rng.randint(0, 5)):
            if rng.random() < 0.5:
                self.clock.call_later(rng.uniform(1, WORKLOAD_SECONDS), self._inject_fault, fault)
            else:
                self._armed_faults.append((fault, rng.randint(1, 20)))

    def _inject_fault(self, fault):
        if fault(self):
            self._record_fault(fault.__name__)

    def _wait_for_rest(self):
        """Return the violations that remain at the timeout. A safety violation ends the wait."""
        deadline = self.clock.now + _REST_TIMEOUT_SECONDS
        self.clock.advance(_QUIET_SECONDS)
        while self.clock.now < deadline:
            if any(self._checks.find_safety_violations()):
                return []
            is_quiet = self.clock.now - self._checks.last_change_time >= _QUIET_SECONDS
            if is_quiet and not any(self._checks.find_violations_at_rest()):
                return []
            self.clock.advance(2)
        return list(self._checks.find_violations_at_rest())

    def _receive_exchange(self, exchange):
        """Writes take a random time, so that those sent together are answered in any order."""
        if exchange.request.method == "GET":
            self._handle_exchange(exchange)
        else:
            delay = self.rng.uniform(0, 2 * exchange.connection.host.latency_seconds)
            self.clock.call_later(delay, self._handle_exchange, exchange)

    def _handle_exchange(self, exchange):
        request, now = exchange.request, self.clock.now
        if now < self.unavailable_until.get(request.path, -math.inf):
            send_error(exchange, 503)
        elif now < self._faults_end_time:
            self._request_faults.handle_exchange(exchange)
            self._delay_pod_watch(exchange.connection)
        else:
            exchange.connection.send_response(self._execute_request(exchange, now))
        if classify_request(request) in ("binding", "eviction"):
            self._write_count += 1
            for fault, write_count in self._armed_faults:
                if write_count == self._write_count:
                    self._inject_fault(fault)

    def _delay_pod_watch(self, connection):
        if self._pod_watch_lag_seconds and connection.watch and connection.watch.resource is POD:
            delay_connection(connection, self._pod_watch_lag_seconds, self._faults_end_time)

    def _execute_request(self, exchange, received_time):
        request, response = exchange.request, exchange.execute()
        self._record(request.user, request.method, request.path, response.status)
        if request.method != "GET" and response.status < 300:
            self._checks.record_write(request, received_time)
        return response

    def _record_fault(self, name, *details):
        self._counts[name] += 1
        self._record("fault", name, *details)

    def _record_change(self, change):
        self._record("store", change.revision, change.key, change.new)

    def _record_log(self, logger, level, record):
        loop = asyncio.get_running_loop()
        name = next(replica.name for replica in self.cluster.replicas if replica.loop is loop)
        self._record(name, level, record)
        return record | {"replica": name}

    def _record(self, source, *details):
        self._history.append((self.clock.now, source, *details))
