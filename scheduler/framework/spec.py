"""What a plugin is. The extension points that it uses are the classes of `interface` that it derives from."""

from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto

from scheduler.framework.args import Args
from scheduler.model.changes import ANY_CHANGE, Changes


class Scope(Enum):
    """What a `filter` or `score` result for one node depends on, besides its state.

    Results of the first two are remembered by state, which must then be hashable, and recomputed only for
    nodes that changed.
    """

    NODE_SPEC = auto()
    NODE_PODS = auto()
    CLUSTER = auto()


@dataclass(frozen=True, slots=True)
class Spec:
    name: str
    _: KW_ONLY
    args: type[Args] = Args
    scope: Scope = Scope.CLUSTER
    score_scope: Scope = Scope.CLUSTER
    # The changes after which a pod that it refused or held is worth asking about again.
    wakes_on: Changes = ANY_CHANGE
    # Its filter runs only on the rows that pass the others.
    costly: bool = False
    # A promise to the result cache: it sees no more of a node's pods than `rows.requested`.
    sums_only: bool = False
    # It can tell apart pods that differ only in name, so one's verdict says nothing of the other's.
    reads_names: bool = False
    # Of its score, if a configuration gives none.
    weight: int = 1
    # Points at which upstream's plugin of this name works, and this one has nothing to do.
    idle_at: tuple[str, ...] = ()
    # It sorts the queue only if no other plugin does.
    sorts_only_alone: bool = False
    # A stored configuration may hold any arguments for it, from when its name was unknown.
    ignores_args: bool = False


class Plugin:
    """One that has arguments takes them as `args`, and raises ArgumentError if they make no sense."""

    spec: Spec

    def __init__(self, args: Args) -> None:
        pass

    @property
    def name(self) -> str:
        return self.spec.name


class ArgumentError(ValueError):
    """Raised while a plugin is built. The path is relative to its args."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}")
        self.path = path
        self.problem = problem
