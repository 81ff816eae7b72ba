"""A user's plugin that raises an exception at one extension point, whenever the simulation says so."""

from scheduler import SKIP, Plugin
from scheduler.sdk.adapter import adapt


def create_failing_plugin(rng, should_fail):
    """Return the class for a `Registry`. `should_fail` is called with the pod."""
    failing_point = rng.choice(["pre_filter", "reserve", "pre_bind"])

    def run_extension_point(point, pod):
        if point == failing_point and should_fail(pod):
            raise RuntimeError(f"injected fault in {point}")

    class Failing(Plugin):
        name = "Failing"

        def pre_filter(self, pod, nodes):
            run_extension_point("pre_filter", pod)
            return SKIP

        def filter(self, state, nodes):
            raise AssertionError("pre_filter returned SKIP")

        def reserve(self, pod, node, cluster):
            run_extension_point("reserve", pod)

        def pre_bind(self, pod, node, cluster):
            run_extension_point("pre_bind", pod)

    return adapt(Failing)
