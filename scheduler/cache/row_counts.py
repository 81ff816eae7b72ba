"""A count for each row, storing only those that are not zero."""

from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from scheduler.cache.arrays import Indices, Ints


class Counts:
    __slots__ = ("_position", "_rows", "_values", "total", "unused_for")

    def __init__(self) -> None:
        self.total = 0
        # For the owner: how many pods it has been tested against since it was last read.
        self.unused_for = 0
        self._rows = array("q")
        self._values = array("q")
        # Each row's place in the two arrays. It is made for the first `add`.
        self._position: dict[int, int] | None = None

    @classmethod
    def from_dense(cls, by_row: Ints) -> Counts:
        counts, rows = cls(), by_row.nonzero()[0]
        counts.total = int(by_row.sum())
        counts._rows.frombytes(rows.tobytes())
        counts._values.frombytes(by_row[rows].tobytes())
        return counts

    @classmethod
    def combined(cls, plus: Iterable[Counts], minus: Iterable[Counts]) -> Counts:
        rows, values = array("q"), array("q")
        for counts in plus:
            rows += counts._rows
            values += counts._values
        added = len(rows)
        for counts in minus:
            rows += counts._rows
            values += counts._values
        if not rows:
            return cls()
        amounts = np.array(values, np.float64)
        amounts[added:] *= -1
        return cls.from_dense(np.bincount(np.frombuffer(rows, np.int64), amounts).astype(np.int64))

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows)

    def add(self, row: int, amount: int) -> None:
        if self._position is None:
            self._position = dict(zip(self._rows, range(len(self._rows)), strict=True))
        self.total += amount
        position = self._position.get(row)
        if position is None:
            self._position[row] = len(self._rows)
            self._rows.append(row)
            self._values.append(amount)
            return
        self._values[position] += amount
        if not self._values[position]:
            del self._position[row]
            last_row, last_value = self._rows.pop(), self._values.pop()
            if last_row != row:
                self._rows[position], self._values[position] = last_row, last_value
                self._position[last_row] = position

    def sparse(self) -> tuple[Indices, Ints]:
        """The rows with a count, and their counts. Copies: a live view would pin the buffers' size."""
        return np.frombuffer(self._rows[:], np.int64), np.frombuffer(self._values[:], np.int64)

    def dense(self, size: int) -> Ints:
        result = np.zeros(size, np.int64)
        rows, values = self.sparse()
        result[rows] = values
        return result
