"""The order in which PodGroups became known, since their creation times are only whole seconds."""

import itertools
from typing import override

from scheduler.cache.cluster import Cluster
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.model.kind import Object
from scheduler.plugins.gangs.objects import PodGroup, VolcanoGroup


class Arrivals(ClusterIndex):
    def __init__(self, cluster: Cluster) -> None:
        self._serial = itertools.count(1)
        groups = (*cluster.objects.all(PodGroup).values(), *cluster.objects.all(VolcanoGroup).values())
        # By the key of the gang.
        self.numbers = {group.gang: next(self._serial) for group in groups}

    @override
    def object_changed(self, old: Object | None, new: Object | None) -> None:
        if isinstance(new, PodGroup) and old is None:
            self.numbers[new.gang] = next(self._serial)
        elif isinstance(old, PodGroup) and new is None:
            del self.numbers[old.gang]
