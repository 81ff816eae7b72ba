"""A token bucket. It reads no clock, so the engine and the service can both use it."""

import math


class TokenBucket:
    """It starts full. Spending may take it below zero, by up to `debt`."""

    def __init__(self, per_second: float, burst: float, *, debt: float = 0) -> None:
        self.tokens = burst
        self.per_second = per_second
        self._burst = burst
        self._debt = debt
        self._refilled_at = -math.inf

    def refill(self, now: float) -> None:
        self.tokens = min(self.tokens + (now - self._refilled_at) * self.per_second, self._burst)
        self._refilled_at = now

    def spend(self, tokens: float = 1) -> None:
        self.tokens = max(self.tokens - tokens, -self._debt)

    def give_back(self, tokens: float) -> None:
        self.tokens = min(self.tokens + tokens, self._burst)
