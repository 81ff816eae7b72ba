"""A score that keeps a scarce resource, such as GPUs, usable."""

from scheduler.framework.family import Family
from scheduler.plugins.packing.least_fragmentation import LeastFragmentation

FAMILY = Family((LeastFragmentation,))
