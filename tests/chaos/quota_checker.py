"""The checker's part for ElasticQuotas. It takes a namespace to have one at most, and counts no devices."""

from collections import Counter, defaultdict

KIND = "ElasticQuota"


def _namespace(pod):
    return pod["metadata"]["namespace"]


class QuotaChecker:
    """`amounts` reads a map of quantities, and `requests` a pod."""

    def __init__(self, amounts, requests):
        self._amounts, self._requests = amounts, requests
        self._specs = {}
        # By namespace: what its bound pods request, and the same less those that are terminating.
        self._used, self._staying = defaultdict(Counter), defaultdict(Counter)

    def read(self, change):
        namespace = change.key.split("/")[-2]
        self._specs.pop(namespace, None)
        if change.obj:
            self._specs[namespace] = change.obj.get("spec", {})

    def count(self, pod, sign):
        """For a bound pod."""
        requests = {resource: sign * amount for resource, amount in self._requests(pod).items()}
        self._used[_namespace(pod)].update(requests)
        if "deletionTimestamp" not in pod["metadata"]:
            self._staying[_namespace(pod)].update(requests)

    def team(self, pod):
        """None if its namespace has no quota."""
        return _namespace(pod) if _namespace(pod) in self._specs else None

    def excess(self, pod):
        """The resources in which binding it would take its namespace over its max."""
        used, requests = self._used[_namespace(pod)], self._requests(pod)
        limits = self._limits(pod, "max").items()
        return [name for name, most in limits if requests[name] and used[name] + requests[name] > most]

    def is_entitled(self, pod):
        used, least, asked = self._used[_namespace(pod)], self._limits(pod, "min"), self._counted(pod)
        return bool(self.team(pod) and asked) and all(
            used[name] + asked[name] <= least[name] for name in asked
        )

    def borrows(self, victim):
        """Whether it uses a resource in which its namespace is over its min."""
        staying, least = self._staying[_namespace(victim)], self._limits(victim, "min")
        return any(staying[name] > least[name] for name in self._counted(victim))

    def _limits(self, pod, field):
        return self._amounts(self._specs.get(_namespace(pod), {}).get(field, {}))

    def _counted(self, pod):
        names = {name for spec in self._specs.values() for name in spec.get("min", {})}
        return {name: amount for name, amount in self._requests(pod).items() if name in names}
