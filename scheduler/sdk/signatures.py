"""Checks, when a user's plugin is loaded, that Berth will be able to call it. Each raises Fault."""

import inspect
from annotationlib import Format
from types import SimpleNamespace
from typing import Any, get_type_hints

from scheduler.framework.args import Args
from scheduler.framework.interface import Fault

_ON_NODE = ("pod", "node_name", "cluster")
_PARAMETERS = {
    "pre_enqueue": ("pod", "cluster"),
    "sort_key": ("pod", "queued_at"),
    "pre_filter": ("pod", "cluster"),
    "filter": ("state", "nodes"),
    "post_filter": ("pod", "reasons", "cluster"),
    "pre_score": ("pod", "nodes"),
    "score": ("state", "nodes"),
    "normalize": ("state", "scores"),
    **dict.fromkeys(("reserve", "unreserve", "permit", "pre_bind", "bind", "post_bind"), _ON_NODE),
}
# The methods that each stand for an extension point.
_POINTS = [method for method in _PARAMETERS if method not in ("normalize", "unreserve")]


def _get_signature(function: Any) -> inspect.Signature:
    """Annotations may use names that exist only for a type checker. Those become ForwardRefs."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def get_args_type(source: Any) -> type[Args] | None:
    """Return the class of the `args` parameter of a function, or of a class's `__init__`, if it has one.

    No other annotation has to be resolvable.
    """
    function, class_scope = source, {}
    if inspect.isclass(source):
        owner = next(base for base in source.__mro__ if "__init__" in vars(base))
        function, class_scope = vars(owner)["__init__"], dict(vars(owner))
    parameter = _get_signature(function).parameters.get("args")
    if parameter is None or parameter.kind is parameter.VAR_POSITIONAL:
        return None
    # get_type_hints evaluates every annotation of its argument, and takes the globals from `__wrapped__`.
    args_only = SimpleNamespace(__annotations__={"args": parameter.annotation}, __wrapped__=function)
    try:
        hint = get_type_hints(args_only, localns=class_scope)["args"]
    except (NameError, AttributeError) as error:
        raise Fault(
            f"{function.__qualname__}: the annotation of args cannot be resolved: {error}; "
            "define or import its class at module level, outside `if TYPE_CHECKING`"
        ) from None
    if not (inspect.isclass(hint) and issubclass(hint, Args)):
        raise Fault(f"{function.__qualname__}: args must be annotated with a subclass of Args")
    return hint


def check_signature(function: Any, parameters: tuple[str, ...]) -> None:
    title = getattr(function, "__qualname__", repr(function))
    if inspect.iscoroutinefunction(function):
        raise Fault(f"{title} must not be async")
    try:
        _get_signature(function).bind(*parameters)
    except TypeError:
        raise Fault(f"{title} must take ({', '.join(parameters)})") from None


def check_class(cls: type, init: tuple[str, ...]) -> None:
    if not any(hasattr(cls, method) for method in _POINTS if method != "pre_score"):
        raise Fault(f"{cls.__name__} has none of the methods {', '.join(_POINTS)}")
    check_signature(cls, init)
    for method, parameters in _PARAMETERS.items():
        if inspect.isfunction(function := inspect.getattr_static(cls, method, None)):
            check_signature(function, ("self", *parameters))
