"""Raises once for each pod, at the extension point that the number in the pod's name picks."""

from scheduler import SKIP, Plugin

POINTS = ("pre_filter", "pre_score", "reserve", "permit", "pre_bind", "post_bind")


class Raising(Plugin):
    name = "Raising"

    def __init__(self):
        self._spared = set()

    def _reach(self, point, pod):
        number = pod.name.rpartition("-")[2]
        if number.isdecimal() and POINTS[int(number) % len(POINTS)] == point and pod.uid not in self._spared:
            self._spared.add(pod.uid)
            raise RuntimeError(f"raised in {point}")

    def pre_filter(self, pod, nodes):
        self._reach("pre_filter", pod)
        return SKIP

    def filter(self, state, nodes):
        raise AssertionError("skipped")

    def pre_score(self, pod, nodes):
        self._reach("pre_score", pod)
        return SKIP

    def score(self, state, nodes):
        raise AssertionError("skipped")

    def reserve(self, pod, node, cluster):
        self._reach("reserve", pod)

    def unreserve(self, pod, node, cluster):
        raise RuntimeError("raised in unreserve")

    def permit(self, pod, node, cluster):
        self._reach("permit", pod)

    def pre_bind(self, pod, node, cluster):
        self._reach("pre_bind", pod)

    def post_bind(self, pod, node, cluster):
        self._reach("post_bind", pod)
