"""Which changes there have been since some moment, for work that was not listening at the time."""

from scheduler.model.changes import Change, Changes


class ChangeLog:
    def __init__(self) -> None:
        # It rises with each change, and serves as the moment.
        self.count = 0
        # For each set of changes that has occurred, the count at its last time. There are a few dozen.
        self._last: dict[Changes, int] = {}

    def add(self, changes: Changes) -> None:
        self.count += 1
        self._last[changes] = self.count

    def since(self, count: int) -> Changes:
        found = Change.NONE
        if count != self.count:
            for changes, at in self._last.items():
                if at > count:
                    found |= changes
        return found
