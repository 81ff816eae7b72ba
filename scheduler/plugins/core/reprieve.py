"""The fewest victims on each node: empty it of all that may go, and put back each pod that can stay."""

import numpy as np

from scheduler.cache.arrays import Indices, Mask, among
from scheduler.cache.rows import PodSet, Rows
from scheduler.framework.budgets import Budgets
from scheduler.framework.filtering import Attempt
from scheduler.framework.victim_gangs import VictimGangs
from scheduler.framework.victim_rule import VictimRule
from scheduler.framework.victims import Victims


def fewest_victims(
    attempt: Attempt, rule: VictimRule, lower: PodSet, nodes: Indices, *, by_eviction: bool
) -> tuple[Victims, int]:
    """And the number of nodes that were left out for a gang's sake.

    Pods whose eviction would break a budget are put back first, then the more important.
    """
    cluster, table = attempt.cluster, lower.table
    slots = lower.slots[among(lower.rows, nodes)]
    slots = slots[np.lexsort((table.start_times[slots], -rule.ranks(table, slots), table.rows[slots]))]
    pods = PodSet(table, slots, by_node=True)
    violating = cluster.get_index(Budgets).breaks(pods, by_eviction=by_eviction) & ~rule.costs_nothing(pods)
    if (gangs := VictimGangs.among(attempt, rule, pods)) is None:
        gone = _reprieve_pods(attempt, pods, np.lexsort((~violating, pods.rows)))
        return Victims(pods.subset(gone), violating[gone]), 0

    # A member that cannot go singly counts as its whole gang.
    numbers, drags = gangs.numbers(slots), gangs.beyond_spare(pods)
    order = np.lexsort(
        (
            np.where(drags, numbers, -1),
            np.where(drags, gangs.start_times[numbers], table.start_times[slots]),
            -np.where(drags, gangs.sizes[numbers], 1),
            -np.where(drags, gangs.ranks[numbers], rule.ranks(table, slots)),
            ~(violating | drags & gangs.break_budgets(by_eviction=by_eviction)[numbers]),
            ~(drags & gangs.stays[numbers]),
            pods.rows,
        )
    )
    gone = _reprieve_pods(attempt, pods, order)
    # The members of a broken gang that were put back go too, and their capacity may spare other pods.
    doomed = gangs.broken_with(pods, gone)
    if (doomed & ~gone).any():
        gone = _reprieve_pods(attempt, pods, order[~doomed[order]])
    local = Victims(pods.subset(gone), violating[gone])
    victims = local.with_gangs(gangs, cluster, rule, by_eviction=by_eviction)
    return victims, len(np.setdiff1d(local.pods.rows, victims.pods.rows))


def _reprieve_pods(attempt: Attempt, pods: PodSet, order: Indices) -> Mask:
    """Which of the pods stay gone. `order` is by node, and round k tries the k-th pod of every node."""
    rows = pods.rows[order]
    turns = np.arange(len(order)) - np.searchsorted(rows, rows)
    gone = np.ones(len(pods.slots), np.bool_)
    for turn in range(int(turns.max(initial=-1)) + 1):
        returning = order[turns == turn]
        gone[returning] = False
        gone[returning] = ~attempt.fits(
            Rows(attempt.cluster, pods.rows[returning]).removing(pods, gone), pods_only=True
        )
    return gone
