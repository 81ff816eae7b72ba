"""An index of all ElasticQuotas: the effective quota of each namespace, counted resources, and warnings."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Indices, Ints
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import Supplier
from scheduler.model.quantity import format_amount
from scheduler.plugins.quota.objects import Quota

# By resource. Only a pod's part of a claim that others share is a fraction.
Amounts = Mapping[str, float]
_MAX_COUNTED = 16


class Team(NamedTuple):
    quota: Quota
    # For every counted resource.
    min: dict[str, int]


class Namespaces:
    """Maps namespace hashes to indexes, for vectorised lookups of a PodTable's pods."""

    def __init__(self, names: list[str]) -> None:
        hashes = np.array(list(map(hash, names)), np.int64)
        order = np.argsort(hashes)
        self._hashes = np.append(hashes[order], 0)
        self._numbers = np.append(order, -1)

    def numbers(self, hashes: Ints) -> Indices:
        """Return the index in `names` of each hash, or -1."""
        if len(self._hashes) == 1:
            return np.full(len(hashes), -1)
        positions = np.searchsorted(self._hashes[:-1], hashes)
        numbers: Ints = np.where(self._hashes[positions] == hashes, self._numbers[positions], -1)
        return numbers


class QuotaIndex:
    """Valid until a quota or a DeviceClass changes. `count_totals` follows the nodes and devices."""

    def __init__(self, cluster: Cluster, supplier: Supplier | None) -> None:
        self._cluster = cluster
        self._supplier = supplier
        quotas = sorted(cluster.objects.all(Quota).values(), key=lambda quota: (quota.created, quota.name))
        self._by_namespace: dict[str, list[Quota]] = {}
        for quota in quotas:
            self._by_namespace.setdefault(quota.namespace, []).append(quota)
        chosen = [its[0] for its in self._by_namespace.values()]
        self._named = sorted({name for quota in chosen for name in (*quota.min, *quota.max)})
        # For a resource that stands for devices: all the names under which pods ask for those.
        self.aliases = self._find_aliases()
        # The most commonly named, so that no one team can make all the others' cycles slow.
        named = Counter(name for quota in chosen for name in quota.min)
        guaranteed = sorted(name for name, _ in named.most_common(_MAX_COUNTED))
        self.counted = list({self.names(name): name for name in guaranteed}.values())
        self.teams = {quota.namespace: Team(quota, self._minimums(quota)) for quota in chosen}
        self.team_numbers = {namespace: number for number, namespace in enumerate(self.teams)}
        self.namespaces = Namespaces(list(self.teams))
        # Of each counted resource, in the whole cluster.
        self.totals = dict.fromkeys(self.counted, 0)
        self._uncounted: set[str] = set()

    def is_outdated(self) -> bool:
        return self._find_aliases() != self.aliases

    def count_totals(self) -> bool:
        """Update `totals`. Return False if counting the devices needs more calls."""
        rows, totals = Rows(self._cluster), {}
        for resource in self.counted:
            offered = sum(rows.allocatable(name).sum(dtype=np.float64) for name in self.names(resource))
            devices = self._supplier.count(resource, self._cluster) if self._supplier else 0
            (self._uncounted.add if devices is None else self._uncounted.discard)(resource)
            totals[resource] = self.totals[resource] if devices is None else int(offered) + devices
        self.totals = totals
        return not self._uncounted

    def read(self, amounts: Amounts, resource: str) -> float:
        names = self.aliases.get(resource)
        return amounts.get(resource, 0) if names is None else sum(amounts.get(name, 0) for name in names)

    def borrowed(self, team: Team, used: Amounts) -> dict[str, float]:
        """Return the amount above `min` of each resource in which the team exceeds it."""
        above = ((resource, self.read(used, resource) - minimum) for resource, minimum in team.min.items())
        return {resource: amount for resource, amount in above if amount > 0}

    def share(self, team: Team, borrowed: Amounts) -> float:
        parts = (amount / max(self.totals[resource], amount) for resource, amount in borrowed.items())
        return max(parts, default=0) / team.quota.weight

    def problems(self) -> dict[str, list[str]]:
        """Return the warnings of every quota, by its key."""
        overcommitted = {}
        for resource, total in self.totals.items():
            promised = sum(team.min[resource] for team in self.teams.values())
            if promised > total and resource not in self._uncounted:
                overcommitted[resource] = (
                    f"the minimums of all quotas add up to {format_amount(resource, promised)} {resource}, "
                    f"and the cluster has {format_amount(resource, total)}, so not all can be met at once"
                )
        found = {}
        for namespace, (first, *others) in self._by_namespace.items():
            its = found[first.key] = list(first.problems)
            if others:
                its.append(
                    f"the namespace has {len(others) + 1} ElasticQuotas, and only this, the oldest, counts"
                )
            for other in others:
                found[other.key] = [
                    f"it is ignored, since the namespace has an older ElasticQuota, {first.name}"
                ]
            if ignored := sorted(first.min.keys() - {n for each in self.counted for n in self.names(each)}):
                its.append(
                    f"spec.min of {', '.join(ignored)} is ignored, since all quotas together may guarantee "
                    f"only {_MAX_COUNTED} resources"
                )
            for resource in self.counted:
                if first.min.keys().isdisjoint(self.names(resource)):
                    its.append(
                        f"spec.min lacks {resource}, which another quota guarantees, "
                        "so every pod that asks for it is borrowing"
                    )
                elif resource in overcommitted and self.teams[namespace].min[resource]:
                    its.append(overcommitted[resource])
        return found

    def names(self, resource: str) -> tuple[str, ...]:
        return self.aliases.get(resource, (resource,))

    def _find_aliases(self) -> dict[str, tuple[str, ...]]:
        if (supplier := self._supplier) is None:
            return {}
        return {name: names for name in self._named if (names := supplier.aliases(name, self._cluster))}

    def _minimums(self, quota: Quota) -> dict[str, int]:
        return {each: max(quota.min.get(name, 0) for name in self.names(each)) for each in self.counted}
