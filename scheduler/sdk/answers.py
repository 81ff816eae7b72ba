"""Checks on what users' plugins return. Each gives the answer in the framework's form, or raises Fault."""

import math
import re
import traceback
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import PurePath
from typing import Any

import msgspec
import numpy as np

from scheduler.cache.arrays import Floats, Mask
from scheduler.cache.cluster import Cluster
from scheduler.framework.interface import MAX_SCORE, SKIP, Binding, Fault, Reject, Skip, Wait, Write
from scheduler.framework.preemption import Preemption
from scheduler.framework.victim_rule import VictimRule
from scheduler.model.pod import PodInfo
from scheduler.sdk.authoring import Evict
from scheduler.sdk.views import Pod

_MAX_TEXT = 300
# As upstream, which gives no Permit plugin longer.
_MAX_WAIT_SECONDS = 900
_API_PATH = re.compile(r"/apis?(/(?!\.\.?(/|$))[\w.:@-]+)+", re.ASCII)
_PACKAGE = PurePath(__file__).parents[1]


def call[T](function: Callable[..., T], *args: object) -> T:
    """Runs users' code. Whatever it raises becomes a Fault, SystemExit too."""
    try:
        return function(*args)
    except Fault, KeyboardInterrupt:
        raise
    except BaseException as error:
        raise Fault(describe(error)) from error


def guarded[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """For a method that runs users' code."""
    return lambda *args, **_: call(function, *args)


def describe(error: BaseException) -> str:
    """With the line at which the user's own file, the first outside Berth, was last left."""
    summary = traceback.format_exception_only(error)
    what = text(next((line for line in summary if not line.startswith(" ")), "").strip())
    if isinstance(error, SyntaxError):
        return f"{what} (line {error.lineno})" if error.lineno else what
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    theirs = [
        (file, line)
        for file, line in frames
        if _PACKAGE not in PurePath(file).parents and "importlib" not in file
    ]
    if not theirs:
        return what
    file = theirs[0][0]
    return f"{what} ({text(PurePath(file).name)}, line {dict(theirs)[file]})"


def _wrong(answer: object, expected: str) -> Fault:
    return Fault(f"returned {'None' if answer is None else type(answer).__name__}, not {expected}")


def text(message: object) -> str:
    if not isinstance(message, str):
        raise Fault(f"a message must be a string, not {type(message).__name__}")
    return message[:_MAX_TEXT].encode(errors="replace").decode()


def hashable[T](state: T) -> T:
    try:
        hash(state)
    except TypeError as error:
        raise Fault(f"a state that is to be remembered must be hashable: {error}") from None
    return state


def rejection(answer: object, expected: str = "Reject or None") -> Reject | None:
    if answer is None:
        return None
    if not isinstance(answer, Reject):
        raise _wrong(answer, expected)
    if not answer.message:
        raise Fault("a Reject needs a message")
    return Reject(text(answer.message))


def verdict(answer: object) -> Wait | Reject | None:
    if not isinstance(answer, Wait):
        return rejection(answer, "Wait, Reject or None")
    if not 0 <= number(answer.timeout) <= _MAX_WAIT_SECONDS:
        raise Fault(f"a Wait's timeout must be from 0 to {_MAX_WAIT_SECONDS} seconds")
    return Wait(float(answer.timeout), text(answer.message), tuple(map(_write, answer.writes)))


def _write(write: object) -> Write:
    if not isinstance(write, Write) or write.method not in ("POST", "PUT", "PATCH"):
        raise Fault("a Wait's writes must each be a Write with the method POST, PUT or PATCH")
    if not isinstance(write.path, str) or not _API_PATH.fullmatch(write.path):
        raise Fault("a Write's path must be that of an API object, such as /api/v1/nodes/a")
    return Write(write.method, write.path, _as_sent(write.body))


def _as_sent(mapping: Mapping[str, Any]) -> Any:
    """A copy. What JSON cannot hold raises here, where it costs one attempt, and not in a writer's task."""
    return msgspec.json.decode(msgspec.json.encode(dict(mapping)))


def binding(answer: object) -> Binding | Skip:
    if answer is SKIP:
        return SKIP
    if not isinstance(answer, Binding):
        raise _wrong(answer, "Binding or SKIP")
    annotations = answer.annotations or {}
    if not isinstance(annotations, Mapping) or any(
        type(item) is not str for pair in annotations.items() for item in pair
    ):
        raise Fault("a Binding's annotations must map strings to strings")
    return Binding(_as_sent(annotations))


def number(answer: Any) -> float:
    if type(answer) not in (int, float) and not isinstance(answer, Real | np.bool_):
        raise _wrong(answer, "a number")
    return float(answer)


def sort_key(answer: object) -> tuple[float, ...]:
    if not isinstance(answer, tuple):
        raise _wrong(answer, "a tuple of numbers")
    key = tuple(map(number, answer))
    if any(map(math.isnan, key)):
        raise Fault("a sort key holds NaN")
    return key


def _array(answer: object, size: int, kinds: str, what: str) -> Any:
    array = np.array(answer)
    if array.shape != (size,) or (size and array.dtype.kind not in kinds):
        raise Fault(f"needs one {what} for each of {size} nodes, not {array.dtype} of shape {array.shape}")
    return array


def rule(answer: object, size: int) -> tuple[Mask, str]:
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise _wrong(answer, "a pair of a mask and a message")
    return _array(answer[0], size, "b", "bool").astype(np.bool_, copy=False), text(answer[1])


def raw_scores(answer: object, size: int) -> Floats:
    scores: Floats = _array(answer, size, "fiub", "number").astype(np.float64, copy=False)
    return scores


def final_scores(answer: object, size: int) -> Floats:
    scores = raw_scores(answer, size)
    valid = (scores >= 0) & (scores <= MAX_SCORE)
    if not valid.all():
        raise Fault(f"a score of {scores[valid.argmin()]:g} is not from 0 to {MAX_SCORE}")
    return np.floor(scores)


def eviction(answer: Evict, pod: PodInfo, cluster: Cluster) -> Preemption:
    if (node := cluster.node(answer.node)) is None:
        raise Fault(f"Evict names the unknown node {text(answer.node)!r}")
    if not pod.may_preempt:
        raise Fault("Evict is not for a pod whose preemptionPolicy is Never")
    victims = {}
    for victim in answer.victims:
        info = cluster.pods.get(victim.uid) if isinstance(victim, Pod) else None
        if info is None or info.node_name != answer.node or not VictimRule(pod.priority).outranks(info):
            raise Fault(f"Evict's victims must be pods of lower priority on node {answer.node}")
        victims[info.uid] = info
    if not victims:
        raise Fault("Evict needs a victim")
    # The answer's own name may be NumPy's kind of string, which cannot be encoded.
    return Preemption(node.name, tuple(victims.values()), by_eviction=True)
