"""The two ways in which users write a plugin: a subclass of Plugin, or a decorated function of one node."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from scheduler.framework.interface import Reject
from scheduler.sdk.views import Pod

_MARK = "_berth_plugin"


class Plugin:
    """Set `name`, and define the methods of the extension points that the plugin uses.

    For arguments, give `__init__` a parameter `args`, annotated with a subclass of Args. Each profile gets
    an instance of its own. No method may block.
    """

    name: ClassVar[str]
    # A promise that `filter` and `score` depend only on their state, which is hashable, and on each node by
    # itself. They then run only for nodes that changed since the same state was last seen.
    cacheable: ClassVar[bool] = False


@dataclass(frozen=True, slots=True)
class Evict:
    """From `post_filter`: evict these pods, all of lower priority and on this node, and hold the node."""

    node: str
    victims: Sequence[Pod]


@dataclass(frozen=True, slots=True)
class PerNode:
    name: str
    point: Literal["filter", "score"]
    function: Callable[..., Any]
    pre: Callable[[Pod], Hashable] | None


def node_filter[F: Callable[..., Reject | None]](
    name: str, *, pre: Callable[[Pod], Hashable] | None = None
) -> Callable[[F], F]:
    """Makes a Filter plugin of `function(pod, node[, args])`, which returns a Reject or None.

    With `pre`, the function gets `pre(pod)` in place of the pod, and runs again for an equal value only on
    nodes that changed. `pre` may return SKIP.
    """
    return _marker(name, "filter", pre)


def node_score[S: Callable[..., float]](
    name: str, *, pre: Callable[[Pod], Hashable] | None = None
) -> Callable[[S], S]:
    """Makes a Score plugin of `function(pod, node[, args])`, which returns 0 to 100. See `node_filter`."""
    return _marker(name, "score", pre)


def _marker(
    name: str, point: Literal["filter", "score"], pre: Callable[[Pod], Hashable] | None
) -> Callable[[Any], Any]:
    if not isinstance(name, str):
        raise TypeError(f'node_{point} needs the plugin\'s name, as in @node_{point}("MyPlugin")')

    def mark(function: Any) -> Any:
        if per_node(function):
            raise TypeError(f"{function.__name__} is already a plugin")
        setattr(function, _MARK, PerNode(name, point, function, pre))
        return function

    return mark


def per_node(obj: object) -> PerNode | None:
    """What a decorator said of the object."""
    mark = vars(obj).get(_MARK) if callable(obj) and hasattr(obj, "__dict__") else None
    return mark if isinstance(mark, PerNode) else None
