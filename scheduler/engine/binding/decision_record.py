"""Why a node won, in a few hundred bytes. It rides on the Binding, from which the pod gets it."""

import msgspec

from scheduler.engine.cycle.scheduling_cycle import Decision

ANNOTATION = "berth.dev/decision"
RUNNERS_UP = 2
_MAX_PLUGINS = 12
_MAX_NAME = 63


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    """Pods keep it, so later versions must go on reading this form."""

    nodes: int
    feasible: int
    # How many nodes had the winner's total.
    tied: int = 1
    # Only those that could tell the nodes apart.
    plugins: list[str] = []
    # The winner first: each node's name, and its weighted score from each of `plugins`.
    scores: list[tuple[str, list[int]]] = []


_encode = msgspec.json.Encoder().encode


def record_of(decision: Decision) -> Record:
    feasible = decision.feasible
    record = Record(len(feasible.cluster), feasible.size, decision.tied)
    if decision.ranking is None:
        return record
    positions, others = [decision.position], decision.ranking.copy()
    for _ in range(min(RUNNERS_UP, feasible.size - 1)):
        others[positions[-1]] = -1e18
        positions.append(int(others.argmax()))
    telling = [scores for scores in decision.scores if not isinstance(scores.scores, int)][:_MAX_PLUGINS]
    record.plugins = [scores.plugin[:_MAX_NAME] for scores in telling]
    record.scores = [(feasible.node_at(p).name, [s.weighted(p) for s in telling]) for p in positions]
    return record


def build_decision_annotations(decision: Decision) -> dict[str, str]:
    return {ANNOTATION: _encode(record_of(decision)).decode()}
