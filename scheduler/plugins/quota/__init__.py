"""Quotas that lend what is idle and take it back."""

from scheduler.framework.family import Family
from scheduler.plugins.quota.capacity_scheduling import CapacityScheduling
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA

FAMILY = Family((CapacityScheduling,), (ELASTIC_QUOTA,))
