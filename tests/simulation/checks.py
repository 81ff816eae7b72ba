"""Applies the chaos suite's checker to a simulated cluster, as tests/chaos/rig.py does to a real one."""

from scheduler.model.kinds import NODE, POD
from scheduler.plugins.gangs.kinds import POD_GROUP
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA
from tests.chaos.checker import Checker, cache_differences, writes_without_the_lease
from tests.chaos.history import Change, Write
from tests.chaos.violation import Violation

CHECKED_RESOURCES = (NODE, POD, POD_GROUP, ELASTIC_QUOTA)


class Checks:
    def __init__(self, cluster, log_records):
        self.checker = Checker()
        self.last_change_time = cluster.clock.now
        self._cluster = cluster
        self._log_records = log_records
        self._writes = []
        for resource in CHECKED_RESOURCES:
            cluster.store.subscribe(resource, self._read_change)

    def stop(self):
        for resource in CHECKED_RESOURCES:
            self._cluster.store.unsubscribe(resource, self._read_change)

    def record_write(self, request, received_time):
        """For each write that the API server accepts."""
        if not request.path.endswith("/selfsubjectaccessreviews"):
            resource = "leases" if "/leases" in request.path else "other"
            self._writes.append(Write(received_time, request.user, resource, request.path))

    def find_safety_violations(self):
        """Yield the violations that no later event can repair."""
        yield from self.checker.violations
        yield from writes_without_the_lease(self._writes)
        for record in self._log_records:
            if record["event"] == "internal error":
                yield Violation("internal error", record["replica"], repr(record["exc_info"]))
        for replica in self._cluster.replicas:
            for context in replica.unhandled_errors:
                yield Violation("unhandled error", replica.name, repr(context))
            if replica.task.done() and not replica.task.cancelled() and (error := replica.task.exception()):
                yield Violation("internal error", replica.name, repr(error))

    def find_violations_at_rest(self):
        """Yield what must not be true once the faults are over and Berth has no work in progress."""
        yield from sorted(self.checker.unfinished())
        for name, conditions in self.checker.get_unsettled_pods().items():
            yield Violation("not reported", name, str(conditions))
        for name in self.checker.get_fenced_nodes():
            yield Violation("fence", name)
        replicas, leader = self._cluster.running_replicas, self._cluster.find_leader()
        if len(replicas) < 2 or leader is None:
            yield Violation("not ready", "replicas", f"{len(replicas)} are running")
            return
        for replica in replicas:
            start_index = len(self._log_records)
            replica.dump_cache()
            dump = [
                record for record in self._log_records[start_index:] if record["event"].startswith("cache")
            ]
            nodes, pods = (self._cluster.store.get_objects(resource).values() for resource in (NODE, POD))
            for violation in cache_differences(dump, nodes, pods):
                yield violation._replace(subject=f"{replica.name}: {violation.subject}")
        if any((count_reservations := leader.service.engine.count_reservations()).values()):
            yield Violation("hold", leader.name, str(count_reservations))

    def _read_change(self, change):
        self.last_change_time = self._cluster.clock.now
        self.checker.read([Change(change.revision, change.resource.name, change.key, change.new)])
