"""How much may be taken from a team: each victim must use a resource that its team still borrows.

The arrays are by item, which is a pod, a gang that goes whole, or the pods that share a claim.
A group is one team's items for one node.
"""

import numpy as np

from scheduler.cache.arrays import Floats, Indices, Ints, Mask, turns

# Parts of a shared claim do not add up exactly.
SLACK = 1e-6


def numbered(*keys: Ints | Indices) -> tuple[Indices, Indices]:
    """A number from 0 for each distinct combination of the keys: by position, and one position of each."""
    combined = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        values, codes = np.unique(key, return_inverse=True)
        _, examples, numbers = np.unique(
            combined * len(values) + codes, return_index=True, return_inverse=True
        )
        combined = numbers
    return numbers, examples


def sum_by(items: Indices, amounts: Floats) -> Floats:
    return np.bincount(items, amounts).astype(np.float64)


def not_owed(groups: Indices, amounts: list[Floats], borrowed: list[Floats]) -> Mask:
    """Some items of each group that cannot be taken one after another in any order.

    An item can be the last if its team still borrows what it uses once all the others have gone. Setting it
    aside only helps the others, so every such item is set aside at once, until none is left or none can be.
    The lists are by resource.
    """
    left = np.ones(len(groups), np.bool_)
    while True:
        can_be_last = np.zeros(len(groups), np.bool_)
        for amount, most in zip(amounts, borrowed, strict=True):
            others = np.bincount(groups, amount * left)[groups] - amount
            can_be_last |= (amount > 0) & (others < most - SLACK)
        if not (can_be_last & left).any():
            return left
        left &= ~can_be_last


def most_owed(groups: Indices, amounts: Floats, borrowed: Floats, freed: Floats, last_by: Floats) -> Mask:
    """Items that are owed all together in one resource, and free about as much as any such can.

    In each group the greatest by `last_by` goes last, so its size does not matter. Of the others, those that
    free most are taken for as long as the team would still borrow afterwards.
    """
    order = np.lexsort((-freed, -last_by, groups))
    taken = np.zeros(len(groups), np.bool_)
    taken[order[turns(groups[order]) == 0]] = True
    order = np.lexsort((amounts, -freed, groups))
    order = order[~taken[order]]
    rounds, spent = turns(groups[order]), np.zeros(len(groups))
    for turn in range(int(rounds.max(initial=-1)) + 1):
        items = order[rounds == turn]
        items = items[spent[groups[items]] + amounts[items] < borrowed[items] - SLACK]
        taken[items] = True
        spent[groups[items]] += amounts[items]
    return taken
