"""Whether some claims could be allocated, on every node at once.

Counts of free devices settle most nodes. The rest are searched, and searched again only when they change.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Ints, Mask
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.offers import UNUSABLE, Offer, Offers
from scheduler.plugins.devices.places import grown
from scheduler.plugins.devices.requests import ALL, MAX_DEVICES, Choice, DeviceCriteria, Requests
from scheduler.plugins.devices.search import Fault, Pick, Search, SearchLimitExceeded, check_size
from scheduler.plugins.devices.work_budget import WorkBudget

UNJUDGED, FITS, LACKS, TOO_HARD, FAULTY = range(5)
# The API's limit on firstAvailable. The first choice scores this, and each later one a point less.
_MAX_CHOICES = 8
_MAX_PROBLEMS = 3


class AllocationFeasibility:
    """Its arrays are by place, and valid from `advance` until the cluster changes."""

    def __init__(self, claims: tuple[Requests, ...], inventory: Inventory, offers: Offers) -> None:
        self.outcomes: NDArray[np.int8] = np.zeros(0, np.int8)
        self.scores: Ints = np.zeros(0, np.int64)
        self._claims = claims
        self._inventory = inventory
        self._judge = offers
        self._requests = [choices for claim in claims for choices in claim.each]
        self._choices = [choice for choices in self._requests for choice in choices]
        self._criteria = list(dict.fromkeys(choice.criteria for choice in self._choices))
        # What searches found, and the places' clock at each.
        self._found = self.outcomes
        self._found_scores = self.scores
        self._found_at = self.scores
        self._done_at = 0
        self._independent = 0, False

    def advance(self, effort: WorkBudget) -> bool:
        """True once no node is UNJUDGED."""
        places = self._inventory.places
        offers = self.offers(effort)
        if offers is not None and self._done_at == places.clock:
            return True
        self.outcomes = np.zeros(len(places), np.int8)
        self.scores = np.zeros(len(places), np.int64)
        if offers is None:
            return False
        doubtful = self._count(offers)
        if doubtful.any() and not self._search_all(doubtful, offers, effort):
            return False
        self._done_at = places.clock
        return True

    def offers(self, effort: WorkBudget) -> dict[DeviceCriteria, Offer] | None:
        if not self._inventory.catch_up(effort):
            return None
        offers = {}
        for criteria in self._criteria:
            if (offer := self._judge.current(criteria, effort)) is None:
                return None
            offers[criteria] = offer
        return offers

    def search(
        self, node: int, offers: dict[DeviceCriteria, Offer], released: Collection[str] = ()
    ) -> Search:
        return Search(self._claims, node, self._inventory, self._judge, offers, released)

    def has_enough(self, offers: dict[DeviceCriteria, Offer]) -> Mask:
        """False where the claims could not be allocated even if nothing were in use."""
        spread = self._inventory.places.spread
        enough = np.ones(len(self._inventory.places), np.bool_)
        for choices in self._requests:
            enough &= np.any(
                [
                    (spread(offers[each.criteria].total) >= max(each.count, 1))
                    | (spread(offers[each.criteria].intricate) > 0)
                    for each in choices
                ],
                axis=0,
            )
        return enough

    def problems(self, offers: dict[DeviceCriteria, Offer]) -> list[tuple[str, Mask]]:
        """A few reasons why devices that might suit are not given out, each with the nodes concerned."""
        inventory, found = self._inventory, dict[str, Ints]()
        for criteria, offer in offers.items():
            if not offer.unusable.any():
                continue
            slots = np.flatnonzero(offer.verdicts == UNUSABLE)
            places, firsts = np.unique(inventory.place[slots], return_index=True)
            effort = WorkBudget(5000)
            for place, slot in zip(places.tolist(), slots[firsts].tolist(), strict=True):
                problem = self._judge.judge(criteria, inventory.stock[slot], effort)[1]
                if problem not in found and len(found) < _MAX_PROBLEMS:
                    found[problem] = np.zeros(len(inventory.places), np.int64)
                if problem in found:
                    found[problem][place] = 1
                if effort.is_spent:
                    break
        return [(problem, inventory.places.spread(counts) > 0) for problem, counts in found.items()]

    def _count(self, offers: dict[DeviceCriteria, Offer]) -> Mask:
        """Fill in what counting settles. It returns the nodes that need a search."""
        places = self._inventory.places
        doubtful, enough = np.zeros(len(places), np.bool_), np.ones(len(places), np.bool_)
        try:
            for i, claim in enumerate(self._claims):
                check_size(i, sum(min(choice.count for choice in choices) for choices in claim.each))
        except Fault:
            self.outcomes[:] = FAULTY
            return doubtful
        free = {criteria: places.spread(offer.free) for criteria, offer in offers.items()}
        # Like requests draw on the same devices, so their counts add up.
        summed = Counter[DeviceCriteria]()
        for choices in self._requests:
            if len(choices) == 1 and not choices[0].admin:
                summed[choices[0].criteria] += choices[0].count
            unserved = np.ones(len(places), np.bool_)
            for rank, choice in enumerate(choices):
                offer = offers[choice.criteria]
                have = places.spread(offer.total) if choice.admin else free[choice.criteria]
                serves = have >= max(choice.count, 1)
                if _is_ranked(choice):
                    self.scores[serves & unserved] += _MAX_CHOICES - rank
                unserved &= ~serves
                if choice.count == ALL:
                    # Even a request that cannot be served may be an error.
                    doubtful |= places.spread(offer.selected) > 0
            enough &= ~unserved
        for criteria, count in summed.items():
            enough &= free[criteria] >= count
        for offer in offers.values():
            doubtful |= places.spread(offer.intricate) > 0
        if any(choice.count == ALL for choice in self._choices):
            unsound = np.bincount(self._inventory.unsound_places(), minlength=len(places))
            doubtful |= places.spread(unsound) > 0
        if not self._counts_suffice(offers):
            doubtful |= enough
        self.outcomes[:] = np.where(enough, FITS, LACKS)
        return doubtful

    def _counts_suffice(self, offers: dict[DeviceCriteria, Offer]) -> bool:
        """Whether enough free devices for each request is enough for all of them together."""
        if self._independent[0] != self._inventory.layout:
            self._independent = self._inventory.layout, self._are_independent(offers)
        return self._independent[1]

    def _are_independent(self, offers: dict[DeviceCriteria, Offer]) -> bool:
        if any(choice.constraints or choice.admin or choice.count == ALL for choice in self._choices):
            return False
        for claim in self._claims:
            if sum(max(choice.count for choice in choices) for choices in claim.each) > MAX_DEVICES:
                return False
        alone = {(choices[0].criteria,) for choices in self._requests if len(choices) == 1}
        ranked = [tuple(each.criteria for each in choices) for choices in self._requests if len(choices) > 1]
        drawn_on = np.zeros(len(self._inventory.born), np.bool_)
        for group in (*alone, *ranked):
            slots = np.concatenate([offers[criteria].suited for criteria in group])
            if drawn_on[slots].any():
                return False
            drawn_on[slots] = True
        return True

    def _search_all(self, doubtful: Mask, offers: dict[DeviceCriteria, Offer], effort: WorkBudget) -> bool:
        places = self._inventory.places
        size = len(places)
        self._found, self._found_scores = grown(self._found, size), grown(self._found_scores, size)
        self._found_at = grown(self._found_at, size)
        relevant = np.zeros(size, np.bool_)
        for offer in offers.values():
            relevant |= grown(offer.selected, size) > 0
        stale = doubtful & (places.last_touched(relevant) > self._found_at)
        nodes = places.of_rows[stale[places.of_rows]]
        self._found[nodes] = UNJUDGED
        judged = 0
        # Nodes with no devices of their own get one answer, if the same shared ones reach them.
        alike: dict[tuple[int, ...], tuple[int, int]] = {}
        for node in nodes[: max(effort.left, 0) // 5].tolist():
            if effort.is_spent:
                break
            effort.spend(5)
            key = tuple(filter(self._inventory.has_pools, places.reaching(node)))
            if key not in alike:
                search = self.search(node, offers)
                outcome, picks = outcome_of(search)
                alike[key] = outcome, score_of(picks, self._claims)
                effort.spend(search.cost)
            self._found[node], self._found_scores[node] = alike[key]
            self._found_at[node] = places.clock
            judged += 1
        self.outcomes[doubtful] = self._found[doubtful]
        self.scores[doubtful] = self._found_scores[doubtful]
        return judged == len(nodes)


def outcome_of(search: Search) -> tuple[int, list[Pick]]:
    try:
        picks = search.run()
    except Fault:
        return FAULTY, []
    except SearchLimitExceeded:
        return TOO_HARD, []
    return (LACKS, []) if picks is None else (FITS, picks)


def score_of(picks: Iterable[Pick], claims: Sequence[Requests]) -> int:
    chosen = {(pick.claim, pick.choice.name) for pick in picks if _is_ranked(pick.choice)}
    if not chosen:
        return 0
    return sum(
        _MAX_CHOICES - rank
        for i, claim in enumerate(claims)
        for choices in claim.each
        for rank, choice in enumerate(choices)
        if (i, choice.name) in chosen
    )


def _is_ranked(choice: Choice) -> bool:
    return "/" in choice.name
