"""Taints and tolerations."""

from collections.abc import Iterable
from functools import lru_cache
from typing import override

from scheduler.model.limits import TOLERATION_BYTES
from scheduler.model.selectors import as_integer
from scheduler.model.values import Key, decoder, interned

COMPARISONS = ("Gt", "Lt")
_PASSING = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeleted", "DeletionCandidate")


@lru_cache(maxsize=8192)
def comparable(value: str) -> int | None:
    """The number that Gt and Lt take a value for. Unlike in a node selector, `+7` and `007` are none."""
    number = as_integer(value)
    return number if str(number) == value else None


class Taint(Key, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    @property
    def is_passing(self) -> bool:
        """It tells of one node's present state, and a new node would not have it."""
        return self.key.startswith(_PASSING)

    @override
    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Key, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in COMPARISONS:
            level, bound = comparable(taint.value), comparable(self.value)
            if level is None or bound is None:
                return False
            return level > bound if self.operator == "Gt" else level < bound
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


BLOCKING = ("NoSchedule", "NoExecute")
DISCOURAGING = ("PreferNoSchedule",)
CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
# Keeps other schedulers off a node; its value names the Berth that set it. cluster-autoscaler leaves taints
# with this prefix out of its templates for new nodes.
FENCE = Taint("status-taint.cluster-autoscaler.kubernetes.io/berth-fence", "", "NoSchedule")

_decode_tolerations = decoder(tuple[Toleration, ...])
_decode_taints = decoder(tuple[Taint, ...])


def untolerated(
    taints: Iterable[Taint], tolerations: tuple[Toleration, ...], effects: tuple[str, ...]
) -> list[Taint]:
    return [t for t in taints if t.effect in effects and not any(o.tolerates(t) for o in tolerations)]


@interned
def parse_tolerations(raw: bytes) -> tuple[Toleration, ...]:
    """Raises PastLimit."""
    TOLERATION_BYTES.check(len(raw))
    return _decode_tolerations(raw) or ()


@interned
def parse_taints(raw: bytes) -> tuple[tuple[Taint, ...], str]:
    """Return the taints other than a fence, and the fence's owner or an empty string."""
    taints: tuple[Taint, ...] = _decode_taints(raw) or ()
    fence = next((t for t in taints if (t.key, t.effect) == (FENCE.key, FENCE.effect) and t.value), None)
    return tuple(taint for taint in taints if taint is not fence), fence.value if fence else ""
