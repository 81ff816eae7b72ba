"""The resources that the simulated API server serves by default."""

from scheduler.controller.profiles import PROFILES
from scheduler.model.kind import Resource
from scheduler.plugins.families import KINDS

EVENT = Resource("events.k8s.io/v1", "Event", "events", True)
LEASE = Resource("coordination.k8s.io/v1", "Lease", "leases", True)
PRIORITY_CLASS = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)

RESOURCES: tuple[Resource, ...] = (*KINDS, EVENT, LEASE, PRIORITY_CLASS, PROFILES)
