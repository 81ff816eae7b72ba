"""What each team borrows, as arrays. An update visits only the teams whose usage has changed."""

import numpy as np

from scheduler.cache.arrays import Floats
from scheduler.framework.chosen_victims import ChosenVictims
from scheduler.plugins.quota.owed import SLACK
from scheduler.plugins.quota.quota_index import QuotaIndex
from scheduler.plugins.quota.use import Usage

# The share of a namespace that borrows nothing.
NO_SHARE = -1.0


class BorrowedTotals:
    """Leaving pods, nominees and chosen victims are not counted as usage.

    The arrays are indexed by `QuotaIndex.team_numbers`, with a last item for all other namespaces.
    """

    def __init__(self, index: QuotaIndex, usage: Usage) -> None:
        self.index = index
        self.usage = usage
        self.shares: Floats = np.full(len(index.teams) + 1, NO_SHARE)
        # By counted resource.
        self.amounts: dict[str, Floats] = {each: np.zeros(len(self.shares)) for each in index.counted}
        self._cluster_totals: dict[str, int] | None = None
        self._chosen: ChosenVictims | None = None
        usage.tracked_namespaces = index.teams

    def update(self, chosen: ChosenVictims | None) -> None:
        changed = self.usage.take_changed_namespaces()
        if self._cluster_totals != self.index.totals:
            self._cluster_totals = self.index.totals
            changed.update(self.index.teams)
        if chosen is not self._chosen:
            changed.update(*(each.retained_usage for each in (chosen, self._chosen) if each is not None))
            self._chosen = chosen
        if chosen is not None:
            changed |= chosen.changed_namespaces
            chosen.changed_namespaces.clear()
        for namespace, used in self.usage.staying(filter(self.index.teams.__contains__, changed)).items():
            if chosen is not None:
                for resource, amount in chosen.retained_usage.get(namespace, {}).items():
                    used[resource] = used.get(resource, 0) - amount
            self._set_usage(namespace, used)

    def _set_usage(self, namespace: str, used: dict[str, float]) -> None:
        team, number = self.index.teams[namespace], self.index.team_numbers[namespace]
        borrowed = self.index.borrowed(team, used)
        is_borrower = max(borrowed.values(), default=0) > SLACK
        self.shares[number] = self.index.share(team, borrowed) if is_borrower else NO_SHARE
        for resource, amounts in self.amounts.items():
            amounts[number] = borrowed.get(resource, 0) if is_borrower else 0
