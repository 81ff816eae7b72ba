"""Makes a framework plugin of a user's class or decorated function."""

import inspect
import re
from typing import Any

from scheduler.framework.args import Args
from scheduler.framework.interface import Fault
from scheduler.framework.spec import Plugin, Scope, Spec
from scheduler.sdk import authoring, signatures
from scheduler.sdk.answers import call
from scheduler.sdk.authoring import PerNode, per_node
from scheduler.sdk.class_points import BY_METHOD
from scheduler.sdk.function_points import NodeFilter, NodeScore

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,62}")


def is_plugin(obj: object) -> bool:
    return per_node(obj) is not None or (
        inspect.isclass(obj) and issubclass(obj, authoring.Plugin) and obj is not authoring.Plugin
    )


def adapt(source: Any) -> type[Plugin]:
    """A class for the registry. Raises Fault if the user's plugin is ill-formed."""
    if not is_plugin(source):
        raise Fault("is neither a subclass of Plugin nor a function under @node_filter or @node_score")
    function = per_node(source)
    name = function.name if function else getattr(source, "name", None)
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise Fault(f"{source.__name__} needs a name of up to 63 letters, digits, '.', '_' and '-'")
    args = call(signatures.get_args_type, source)
    return _from_function(function, args) if function else _from_class(source, name, args)


def _from_function(function: PerNode, args: type[Args] | None) -> type[Plugin]:
    signatures.check_signature(function.function, ("pod", "node", "args") if args else ("pod", "node"))
    # With no `pre` the state is the pod, which never comes twice, so nothing is worth remembering.
    remembered = function.pre is not None
    spec = Spec(
        function.name,
        args=args or Args,
        scope=Scope.NODE_PODS,
        score_scope=Scope.NODE_PODS if remembered else Scope.CLUSTER,
        costly=not remembered,
        reads_names=True,
    )
    point = NodeFilter if function.point == "filter" else NodeScore
    return type(function.name, (point,), {"spec": spec, "source": function, "takes_args": args is not None})


def _from_class(source: Any, name: str, args: type[Args] | None) -> type[Plugin]:
    signatures.check_class(source, ("args",) if args else ())

    def build(given: Args) -> Plugin:
        """The points are those of the instance, since its `__init__` may choose its methods."""
        user = call(source, given) if args else call(source)
        filter_scope, score_scope = (
            Scope.NODE_PODS if user.cacheable and hasattr(user, pre_step) else Scope.CLUSTER
            for pre_step in ("pre_filter", "pre_score")
        )
        spec = Spec(
            name,
            args=args or Args,
            scope=filter_scope,
            score_scope=score_scope,
            reads_names=True,
        )
        points = dict.fromkeys(point for method, point in BY_METHOD.items() if hasattr(user, method))
        plugin: Plugin = type(name, tuple(points), {"spec": spec, "user": user})(given)
        return plugin

    return type(
        name, (Plugin,), {"spec": Spec(name, args=args or Args), "__new__": lambda _, given: build(given)}
    )
