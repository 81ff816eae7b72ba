"""A bound on work, for code that reads no clock."""


class WorkBudget:
    """A unit is about a microsecond."""

    __slots__ = ("left",)

    def __init__(self, units: int) -> None:
        self.left = units

    def spend(self, units: int) -> None:
        self.left -= units

    @property
    def is_spent(self) -> bool:
        return self.left <= 0
