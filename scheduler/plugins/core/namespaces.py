"""The namespaces that pod affinity terms select by label, kept current as namespaces come and go."""

from collections.abc import Mapping
from typing import override

from scheduler.cache.cluster import Cluster
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.cache.countable import NamespaceSet
from scheduler.cache.lru import Lru
from scheduler.model.kind import Object
from scheduler.model.selectors import Selector
from scheduler.model.workloads import Namespace

_MAX_SETS = 256
# A namespace must be, for each of these, among the names or a match for the selector.
Scopes = frozenset[tuple[frozenset[str], Selector | None]]


class Namespaces(ClusterIndex):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._sets: Lru[Scopes, NamespaceSet] = Lru(_MAX_SETS)

    def within(self, scopes: Scopes) -> NamespaceSet:
        try:
            return self._sets.use(scopes)
        except KeyError:
            known = self._cluster.objects.all(Namespace)
            # A namespace that is named counts even if we have not seen it.
            candidates = known.keys() | {name for names, _ in scopes for name in names}
            inside = (name for name in candidates if _is_within(scopes, name, known))
            return self._sets.keep(scopes, NamespaceSet(inside))

    @override
    def object_changed(self, old: Object | None, new: Object | None) -> None:
        if not isinstance(namespace := new or old, Namespace):
            return
        name, known = namespace.key, self._cluster.objects.all(Namespace)
        for scopes, names in list(self._sets.items()):
            if _is_within(scopes, name, known) != (name in names):
                if self._cluster.counts.groups.has_pods_in(name):
                    # The counts that were kept under this set are wrong now. A new set gets new ones.
                    del self._sets[scopes]
                else:
                    names.names ^= {name}


def _is_within(scopes: Scopes, name: str, known: Mapping[str, Namespace]) -> bool:
    namespace = known.get(name)
    return all(
        name in names
        or (selector is not None and namespace is not None and selector.matches(namespace.labels))
        for names, selector in scopes
    )
