"""Prefers the node on which the pod's share costs least, by a label that holds each node's price."""

import math

import numpy as np
from numpy.typing import NDArray

from scheduler import Args, Nodes, Plugin, Pod

Floats = NDArray[np.float64]


class CheaperNodeArgs(Args, frozen=True):
    price_label: str = "example.com/hourly-price"
    # Compare the price of one unit of this resource. Empty compares whole nodes.
    per: str = "cpu"


def price(label: str | None) -> float:
    """A node whose price is missing or makes no sense must not look free."""
    try:
        value = float(label or "")
    except ValueError:
        return math.inf
    return value if value >= 0 else math.inf


class CheaperNode(Plugin):
    name = "CheaperNode"
    cacheable = True

    def __init__(self, args: CheaperNodeArgs) -> None:
        self.args = args

    def pre_score(self, pod: Pod, nodes: Nodes) -> None:
        """Prices are the same for every pod, so all share one state and one remembered result."""

    def score(self, state: None, nodes: Nodes) -> Floats:
        prices = nodes.map_label(self.args.price_label, price)
        if not self.args.per:
            return prices
        units = nodes.allocatable(self.args.per)
        return np.where(units > 0, prices / np.maximum(units, 1), math.inf)

    def normalize(self, state: None, prices: Floats) -> Floats:
        """The cheapest gets 100, one at twice its price 50, and one with no price 0."""
        cheapest = prices.min()
        if cheapest in (0, math.inf):
            return np.where(prices == 0, 100.0, 0.0)
        scores: Floats = np.round(100 * (cheapest / prices))
        return scores
