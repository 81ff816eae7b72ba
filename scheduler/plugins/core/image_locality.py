"""Prefers nodes that hold a pod's images. A rare image counts for less, so that pods do not crowd."""

from typing import override

import numpy as np

from scheduler.cache.arrays import Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import MAX_SCORE, Score, Uniform
from scheduler.framework.spec import Spec
from scheduler.model.pod import PodInfo

_LOW = 23 * 2**20
_HIGH_PER_CONTAINER = 1000 * 2**20
_NO_IMAGE_HELD = Uniform(0)


class ImageLocality(Score[tuple[str, ...]]):
    spec = Spec("ImageLocality")

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> tuple[str, ...] | Uniform:
        return _NO_IMAGE_HELD if feasible.cluster.nodes.images.keys().isdisjoint(pod.images) else pod.images

    @override
    def score(self, images: tuple[str, ...], rows: Rows) -> Scores:
        return rows.take(rows.cluster.derive(_scores, images))


def _scores(cluster: Cluster, images: tuple[str, ...]) -> Scores:
    held = np.zeros(len(cluster))
    for image in images:
        if holders := cluster.nodes.images.get(image):
            held[holders.as_array()] += int(holders.size * (len(holders.rows) / len(cluster)))
    high = _HIGH_PER_CONTAINER * len(images)
    scores: Scores = np.floor(MAX_SCORE * (held.clip(_LOW, high) - _LOW) / (high - _LOW))
    return scores
