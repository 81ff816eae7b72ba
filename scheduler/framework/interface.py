"""The extension points, and what plugins answer at them. PostFilter is in `preemption`.

No method may do I/O, block or read a clock. What must happen outside is returned as a value.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Final, Literal, NamedTuple, Protocol

from scheduler.cache.arrays import Floats, Mask, Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.spec import Plugin
from scheduler.model.changes import Changes
from scheduler.model.gangs import Level
from scheduler.model.kind import Object
from scheduler.model.pod import PodInfo

MAX_SCORE: Final = 100


class Skip(Enum):
    SKIP = auto()


# The plugin has nothing to say about this pod.
SKIP: Final = Skip.SKIP


@dataclass(frozen=True, slots=True)
class Reject:
    """The pod cannot go ahead, and evicting others would not help."""

    message: str


@dataclass(frozen=True, slots=True)
class Narrow[State]:
    """From `pre_filter`: only the named nodes are worth trying."""

    state: State
    node_names: frozenset[str]


@dataclass(frozen=True, slots=True)
class Uniform:
    """From `pre_score`: every node gets this final score."""

    score: int


class Rejection(NamedTuple):
    """The rows that break one rule."""

    rows: Mask
    message: str
    # Could evicting pods help? A function gives the answer by row, and is called only if the pod fails.
    resolvable: bool | Callable[[], Mask] = False
    # Whether a node that breaks this rule leaves the plugin's later rules out of the message.
    final: bool = True


class Failure(Rejection):
    """From a costly filter: an error, which ends the attempt if one of the rows passes the other filters."""


class Unjudged(Rejection):
    """Rows that the filter had no time for. Another attempt may fare better with no change at all."""


@dataclass(frozen=True, slots=True)
class Write:
    """A request to the API server. A PATCH is a JSON merge patch."""

    method: Literal["POST", "PUT", "PATCH"]
    path: str
    body: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Wait:
    """From `permit` or `pre_bind`: ask again when the cluster changes. The pod keeps its capacity meanwhile.

    The timeout runs from the plugin's first Wait, and only that one's writes are sent.
    """

    timeout: float
    message: str = ""
    writes: tuple[Write, ...] = ()


@dataclass(frozen=True, slots=True)
class Binding:
    """From `bind`: post a Binding. The annotations are copied to the pod."""

    annotations: Mapping[str, str] | None = None


@dataclass(frozen=True, slots=True)
class Gang:
    """Pods that are of use only together. It has the shape of no one API."""

    key: str
    # As messages name it.
    title: str
    size: int
    # How many more must be placed at once.
    needed: int
    # How long placed members may wait for each other at Permit and PreBind.
    timeout: float


@dataclass(frozen=True, slots=True)
class Lack(Reject):
    """The gang waits for capacity, and is not worth an attempt yet."""

    gang: Gang


class CreationOrder(NamedTuple):
    """Among gangs of one priority, the least goes first."""

    created: float
    # Creation times are whole seconds, so these break ties.
    arrival: int
    title: str


class PreEnqueue(Plugin, ABC):
    @abstractmethod
    def pre_enqueue(self, pod: PodInfo, cluster: Cluster) -> Reject | None: ...


class QueueSort(Plugin, ABC):
    @abstractmethod
    def sort_key(self, pod: PodInfo, queued_at: float) -> tuple[float, ...]:
        """The pod with the smallest key goes first."""


class Grouping(Plugin, ABC):
    """Enabled at PreFilter. It is asked only about pods whose `gang` is set."""

    # Node label keys, the widest first.
    levels: tuple[str, ...]
    # How long a member's capacity is reserved for its replacement, and how long a gang waits for a starvation
    # reservation. With 0, neither happens.
    replacement_seconds: float
    save_room_after_seconds: float

    @abstractmethod
    def gang(self, pod: PodInfo, cluster: Cluster) -> Gang | Reject | None:
        """None if the gang that the pod names means nothing in this cluster."""

    @abstractmethod
    def minimum(self, pod: PodInfo, cluster: Cluster) -> int | None:
        """How many members must be on nodes for any to be of use. None if the gang is not known."""

    @abstractmethod
    def needed(self, pod: PodInfo, cluster: Cluster) -> int:
        """That of `gang`, at less cost. It is 0 if the gang is not known."""

    @abstractmethod
    def creation_order(self, pod: PodInfo, cluster: Cluster) -> CreationOrder | None:
        """None if the gang is not known, or has its minimum already."""

    @abstractmethod
    def reference(self, pod: PodInfo, cluster: Cluster) -> Mapping[str, str]:
        """The object that an Event about the gang regards."""

    def is_partial(self, pod: PodInfo, cluster: Cluster) -> bool:
        """Whether some of the gang is placed, but too little of it."""
        placed = cluster.counts.of(pod.gang.marks[0]).total if pod.gang else 0
        return placed > 0 and placed < (self.minimum(pod, cluster) or 0)

    def level(self, *keys: str) -> Level:
        """That of the last key, within those of the others."""
        levels = self.levels
        paths = (levels[: levels.index(key) + 1] if key in levels else (key,) for key in keys if key)
        return Level(tuple(dict.fromkeys(key for path in paths for key in path)))


class Supplier(Plugin, ABC):
    """It gives pods their devices. It counts only if it is enabled at Filter, Reserve and PreBind."""

    @abstractmethod
    def supplies(self, pod: PodInfo, cluster: Cluster) -> frozenset[str]:
        """The pod's extended resources that it sees to on nodes that do not offer them."""

    @abstractmethod
    def to_hold(self, pod: PodInfo, node: str, cluster: Cluster) -> Hashable:
        """The devices that another pod like this one would need on the node, for a `Placeholder`."""

    @abstractmethod
    def get_demand_key(self, pod: PodInfo, cluster: Cluster) -> Hashable:
        """Return a key that is equal for pods whose claims need the same devices, whatever their names."""

    @abstractmethod
    def refused(self, pod: PodInfo, refusal: SchedulingFailure, cluster: Cluster) -> None:
        """The pod goes back to the queue, and no capacity is held for it."""

    @abstractmethod
    def claimed(self, pod: PodInfo, cluster: Cluster) -> Mapping[str, Mapping[str, int]]:
        """By the key of each of the pod's claims, even a missing one: its devices, as quotas name them."""

    @abstractmethod
    def aliases(self, resource: str, cluster: Cluster) -> tuple[str, ...]:
        """All the names of the devices that this resource stands for. Empty if it stands for none."""

    @abstractmethod
    def count(self, resource: str, cluster: Cluster) -> int | None:
        """How many of those devices the cluster has. None while that is still being worked out."""

    @abstractmethod
    def frees_devices(self, old: Object | None, new: Object | None) -> bool:
        """Whether this change of an object may have made a device available."""

    @abstractmethod
    def has_shared_pools(self, cluster: Cluster) -> bool:
        """Whether some device can be allocated from more than one node."""


class NodeLocator(Plugin, ABC):
    @abstractmethod
    def get_selected_node(self, pod: PodInfo, cluster: Cluster) -> str:
        """Return the node on which another scheduler has assumed the pod if objects show it, or else ""."""


class PreFilter[State](Plugin, ABC):
    @abstractmethod
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> State | Skip | Reject | Narrow[State]: ...


class Filter[State](PreFilter[State]):
    @abstractmethod
    def filter(self, state: State, rows: Rows, /) -> Iterable[Rejection]: ...

    def recheck(self, state: State, rows: Rows, /) -> Iterable[Rejection]:
        """The rules that must still hold when a pod that has waited on its node is bound."""
        return self.filter(state, rows)

    def describe(self, pod: PodInfo, state: State, message: str, node: Rows, /) -> str:
        """The facts behind the Rejection with this message, on the one row of `node`: `needs 2 CPU, 1 free`.

        It should not name the node, so that nodes which fail alike can be grouped. Only `berth explain` calls
        it, so it may be slow.
        """
        return ""


class Capacity[State](Filter[State]):
    @abstractmethod
    def capacity(self, state: State, rows: Rows, /) -> Floats:
        """How many pods with this state each row could take, at most. The result may be a fraction."""


class WarmUp(Plugin, ABC):
    @abstractmethod
    def warm_up(self, pod: PodInfo, cluster: Cluster) -> Iterator[None]:
        """Fill the caches that this pod's cycle will read, and yield between the parts.

        A cycle cannot be interrupted, but this can, and the cluster may change wherever it yields. A filter
        or score is asked only for pods with affinity, spread, volumes or devices.
        """


class PreScore[State](Plugin, ABC):
    @abstractmethod
    def pre_score(self, pod: PodInfo, feasible: Rows) -> State | Skip | Uniform: ...


class Score[State](PreScore[State]):
    @abstractmethod
    def score(self, state: State, rows: Rows, /) -> Scores: ...

    def normalize(self, state: State, raw: Scores, /) -> Scores:
        """From the feasible nodes' raw scores to 0..100."""
        return raw


class Reserve(Plugin, ABC):
    @abstractmethod
    def reserve(self, pod: PodInfo, node: str, cluster: Cluster) -> Reject | None: ...

    @abstractmethod
    def unreserve(self, pod: PodInfo, node: str, cluster: Cluster) -> Changes | None:
        """Called whenever an assumed pod is not bound after all, even if `reserve` was not reached.

        It returns what it freed, so that the pods which wait for that are woken.
        """


class Permit(Plugin, ABC):
    @abstractmethod
    def permit(self, pod: PodInfo, node: str, cluster: Cluster) -> Wait | Reject | None: ...


class PreBind(Plugin, ABC):
    @abstractmethod
    def pre_bind(self, pod: PodInfo, node: str, cluster: Cluster) -> Wait | Reject | None: ...


class Bind(Plugin, ABC):
    @abstractmethod
    def bind(self, pod: PodInfo, node: str, cluster: Cluster) -> Binding | Skip: ...


class PostBind(Plugin, ABC):
    @abstractmethod
    def post_bind(self, pod: PodInfo, node: str, cluster: Cluster) -> None: ...


class Fault(Exception):
    """What a user's plugin did wrong, in words that need no exception's name before them."""


class AttemptError(Exception):
    """It costs one attempt of one pod or gang. The message is that of the pod's condition."""


class PluginError(AttemptError):
    """A plugin raised, or gave an answer that makes no sense."""

    def __init__(self, point: str, plugin: str, cause: Exception | str) -> None:
        detail = cause if isinstance(cause, str | Fault) else f"{type(cause).__name__}: {cause}"
        super().__init__(f'running {point} plugin "{plugin}": {detail}')
        self.plugin = plugin


class FilterFailure(PluginError):
    """A `Failure`, as upstream words it."""

    def __init__(self, plugin: str, message: str) -> None:
        super().__init__("Filter", plugin, message)
        self.args = (f'running "{plugin}" filter plugin: {message}',)


def warming(plugins: Iterable[WarmUp], point: str, pod: PodInfo, cluster: Cluster) -> Iterator[None]:
    """The steps of each plugin's `warm_up` in turn. Raises PluginError."""
    for plugin in plugins:
        try:
            yield from plugin.warm_up(pod, cluster)
        except Exception as error:
            raise PluginError(point, plugin.name, error) from error


class Stopwatch(Protocol):
    """Times a cycle from outside, so that the engine needs no clock."""

    def lap(self, point: str, plugin: str) -> None:
        """The time since the last lap went to this plugin."""
