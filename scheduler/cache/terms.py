"""The affinity terms of placed and nominated pods, found from the pod that they select."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

from scheduler.cache.countable import Sum
from scheduler.cache.selector_index import SelectorIndex
from scheduler.model.affinity import PodTerm
from scheduler.model.coarse_terms import CoarseTerms
from scheduler.model.pod import PodInfo

# A label's key, and its value or None for any.
_Label = tuple[str, str | None]


class Pull(NamedTuple):
    """What a term does to a pod that it selects. A required term has weight 0."""

    anti: bool
    weight: int
    topology_key: str


class HeldTerms:
    def __init__(self) -> None:
        self._holders: Counter[PodTerm] = Counter()
        self._coarse: Counter[CoarseTerms] = Counter()
        # It holds each term's broad form, or the term itself if it has none.
        self._index: SelectorIndex[PodTerm] = SelectorIndex()
        # By broad form and by label: the terms that make an exception of pods with that label.
        self._exceptions: dict[PodTerm, dict[_Label, set[PodTerm]]] = {}

    def __bool__(self) -> bool:
        return bool(self._holders or self._coarse)

    def hold(self, pod: PodInfo, sign: int) -> None:
        for term in pod.terms:
            broad = term.broad or term
            if _comes_or_goes(self._holders, broad, sign):
                if sign > 0:
                    self._index.add(
                        broad, broad.selector, None if broad.namespace_selector else broad.namespaces
                    )
                else:
                    self._index.remove(broad)
            if term.broad and _comes_or_goes(self._holders, term, sign):
                self._toggle_exceptions(term, term.broad)
        if pod.coarse_terms is not None:
            _comes_or_goes(self._coarse, pod.coarse_terms, sign)

    def selecting(
        self, pod: PodInfo, namespace_labels: Mapping[str, str], labelled: Callable[[str], int]
    ) -> dict[Pull, Sum]:
        """For each effect on the pod, the count of the terms that have it. `labelled` counts nodes by key."""
        marks: defaultdict[Pull, list[Hashable]] = defaultdict(list)
        less: defaultdict[Pull, list[Hashable]] = defaultdict(list)
        for term in self._index.candidates(pod.namespace, pod.labels):
            if term.matches(pod.namespace, pod.labels, namespace_labels):
                pull = Pull(term.anti, term.weight, term.topology_key)
                marks[pull].append(term)
                if exceptions := self._exceptions.get(term):
                    for key, value in pod.labels.items():
                        less[pull] += (*exceptions.get((key, value), ()), *exceptions.get((key, None), ()))
        for coarse in self._coarse:
            for key in filter(labelled, coarse.keys_against(pod.namespace, pod.labels)):
                marks[Pull(True, 0, key)].append(coarse)
        return {pull: Sum(frozenset(each), frozenset(less.get(pull, ()))) for pull, each in marks.items()}

    def _toggle_exceptions(self, term: PodTerm, broad: PodTerm) -> None:
        by_label = self._exceptions.setdefault(broad, {})
        for label in set(_excepted(term)):
            by_label.setdefault(label, set()).symmetric_difference_update((term,))
            if not by_label[label]:
                del by_label[label]
        if not by_label:
            del self._exceptions[broad]


def _excepted(term: PodTerm) -> Iterator[_Label]:
    for requirement in term.selector.exceptions():
        for value in requirement.values or (None,):
            yield requirement.key, value


def _comes_or_goes[T](holders: Counter[T], what: T, sign: int) -> bool:
    """Count one holder more or less. True if that was the first or the last."""
    holders[what] += sign
    if not holders[what]:
        del holders[what]
        return True
    return sign > 0 and holders[what] == 1
