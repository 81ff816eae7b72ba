"""The kernel that CSI and in-tree attach limits share."""

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.rows import Rows
from scheduler.plugins.storage.attachments import Attachable, Attachments

EXCEEDED = "node(s) exceed max volume count"


def exceeds(driver: str, volumes: frozenset[Attachable], limits: Ints, rows: Rows) -> Mask:
    """Where attaching the volumes, all of this driver, would pass the limit. `limits` is by cluster row."""
    attachments = rows.cluster.get_index(Attachments)
    new = np.full(len(limits), len(volumes))
    for volume in volumes:
        new[list(attachments.rows_using(volume))] -= 1
    exceeded = rows.take((attachments.attached(driver) + new > limits) & (new > 0))
    if not rows.is_what_if:
        return exceeded
    # Pods can share volumes, so a change of pods is no simple sum. Recount where it can alter the answer.
    exceeded, numbers = exceeded.copy(), rows.numbers
    for position in np.flatnonzero(exceeded | rows.take(new < len(volumes)) | rows.gaining_pods()).tolist():
        row = int(numbers[position])
        in_use = attachments.of_pods(rows.pods_on(row))
        added = len(volumes - in_use)
        exceeded[position] = added and attachments.by_driver(in_use, row)[driver] + added > limits[row]
    return exceeded
