"""A plain, slow scheduler that visits one node at a time. It reads manifests and shares no code with Berth.

It keeps nothing between decisions. It takes start times to be distinct, and tries every node for preemption.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from itertools import pairwise

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
MIB = 2**20
SUFFIXES = {"": 1, "n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 1000), "k": 1000}
SUFFIXES |= {letter: 1000**power for power, letter in enumerate("MGTPE", 2)}
SUFFIXES |= {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
DEFAULT_REQUESTS = {"cpu": Fraction(1, 10), "memory": 200 * MIB}
WEIGHTS = {
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "NodeResourcesFit": 1,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
}


@cache
def quantity(text):
    number, suffix = re.fullmatch(r"([-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?)([a-zA-Z]*)", text).groups()
    return Fraction(number) * SUFFIXES[suffix]


def whole(amounts):
    return Counter({name: math.ceil(a * (1000 if name == "cpu" else 1)) for name, a in amounts.items()})


def dig(obj, *path):
    for step in path:
        obj = (obj or {}).get(step)
    return obj


def quantities(obj, *path):
    return {name: quantity(text) for name, text in (dig(obj, *path) or {}).items()}


def larger(*amounts):
    return {name: max(each.get(name, 0) for each in amounts) for name in set().union(*amounts)}


def added(*amounts):
    return {name: sum(each.get(name, 0) for each in amounts) for name in set().union(*amounts)}


def pod_requests(pod, defaults):
    spec, status = pod["spec"], pod.get("status", {})
    statuses = status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
    conditions = [(each["type"], each.get("reason")) for each in status.get("conditions", ())]

    def asked(container):
        amounts = quantities(container, "resources", "requests")
        for each in statuses:
            if each["name"] == container["name"] and "resources" in each:
                held = larger(
                    quantities(each, "resources", "requests"), quantities(each, "allocatedResources")
                )
                amounts = held if ("PodResizePending", "Infeasible") in conditions else larger(held, amounts)
        return defaults | amounts

    sidecars, peak = {}, {}
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            sidecars = added(sidecars, asked(container))
        else:
            peak = larger(peak, added(sidecars, asked(container)))
    total = larger(peak, added(sidecars, *map(asked, spec["containers"])))
    return whole(added(total | quantities(spec, "resources", "requests"), quantities(spec, "overhead")))


def meets(expression, labels):
    value, values = labels.get(expression["key"]), expression.get("values", [])
    match expression["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case operator:
            if not re.fullmatch(r"[-+]?[0-9]+", value or ""):
                return False
            return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])


def expressions(selector):
    pairs = selector.get("matchLabels", {}).items()
    equalities = [{"key": key, "operator": "In", "values": [value]} for key, value in pairs]
    return equalities + selector.get("matchExpressions", [])


def selects(selector, labels):
    return selector is not None and all(meets(each, labels) for each in expressions(selector))


def term_matches(term, node):
    fields = term.get("matchFields", [])
    return (
        bool(fields or term.get("matchExpressions"))
        and selects(term, node.labels)
        and all(meets(each, {"metadata.name": node.name}) for each in fields)
    )


def node_allowed(affinity, node):
    terms = dig(affinity, REQUIRED, "nodeSelectorTerms")
    return terms is None or any(term_matches(term, node) for term in terms)


class Node:
    def __init__(self, obj):
        self.name, self.labels = obj["metadata"]["name"], obj["metadata"]["labels"]
        self.taints, self.cordoned = obj["spec"].get("taints", []), obj["spec"].get("unschedulable")
        self.allocatable = whole(quantities(obj, "status", "allocatable"))
        self.images = {n: i["sizeBytes"] for i in obj["status"].get("images", ()) for n in i["names"]}
        self.pods, self.nominees = [], []


class Pod:
    def __init__(self, obj):
        self.meta, self.spec, status = obj["metadata"], obj["spec"], obj.get("status", {})
        self.name, self.namespace, self.labels = (self.meta[k] for k in ("name", "namespace", "labels"))
        self.node, self.nominated = self.spec.get("nodeName"), status.get("nominatedNodeName")
        self.priority, self.start = self.spec.get("priority", 0), status.get("startTime")
        self.terminating = "deletionTimestamp" in self.meta
        self.preempted = any(c.get("reason") == "PreemptionByScheduler" for c in status.get("conditions", ()))
        self.requests = pod_requests(obj, {})
        defaults = DEFAULT_REQUESTS
        if self.node and dig(self.spec, "resources", "requests"):
            defaults = {name: amount for name, amount in defaults.items() if name not in self.requests}
        # Pod-level requests count toward the NodeResourcesFit score only once the pod is placed.
        self.scored = pod_requests(
            obj if self.node else obj | {"spec": self.spec | {"resources": {}}}, defaults
        )
        inits = self.spec.get("initContainers", [])
        self.images = [container["image"] for container in inits + self.spec["containers"]]
        self.ports = [
            (port.get("protocol", "TCP"), port["hostPort"], port.get("hostIP", "0.0.0.0"))
            for container in self.spec["containers"] + [c for c in inits if c.get("restartPolicy")]
            for port in container.get("ports", ())
            if port.get("hostPort")
        ]
        affinity = self.spec.get("affinity")
        self.node_affinity = dig(affinity, "nodeAffinity") or {}
        self.near, self.away, self.rather_near, self.rather_away = (
            dig(affinity, kind, when) or []
            for when in (REQUIRED, PREFERRED)
            for kind in ("podAffinity", "podAntiAffinity")
        )

    def wants(self, node):
        by_label = selects({"matchLabels": self.spec.get("nodeSelector", {})}, node.labels)
        return by_label and node_allowed(self.node_affinity, node)

    def untolerated(self, taints, *effects):
        def tolerates(toleration, taint):
            return all(toleration.get(key) in (None, taint[key]) for key in ("key", "effect")) and (
                toleration.get("operator") == "Exists"
                or toleration.get("value", "") == taint.get("value", "")
            )

        mine = self.spec.get("tolerations", ())
        return sum(t["effect"] in effects and not any(tolerates(each, t) for each in mine) for t in taints)

    def preferences(self):
        """(term, signed weight)"""
        lists = ((self.rather_near, 1), (self.rather_away, -1))
        return [(each["podAffinityTerm"], sign * each["weight"]) for terms, sign in lists for each in terms]


@dataclass
class Verdict:
    feasible: list = field(default_factory=list)
    scores: dict = field(default_factory=dict)
    message: str = ""
    # (node, the victims' names in order)
    preemption: tuple | None = None

    def best(self):
        totals = {node: sum(table[node] for table in self.scores.values()) for node in self.feasible}
        return [node for node in totals if totals[node] == max(totals.values())]


def decide(objects, profile, pod):
    return Reference(objects, profile, pod).decide()


def unavailable(count, reasons):
    items = sorted(f"{times} {reason}" for reason, times in Counter(reasons).items())
    return f"0/{count} nodes are available: {', '.join(items)}."


def normalised(raw):
    return [100 * value // (max(raw) or 1) for value in raw]


class Reference:
    """A filter answers (reasons, whether preemption could help) or None, given the pods on the node."""

    def __init__(self, objects, profile, pod):
        self.objects, self.pod = objects, Pod(pod)
        self.args = {each["name"]: each["args"] for each in profile.get("pluginConfig", ())}
        self.nodes = {node.name: node for node in map(Node, self.all("Node"))}
        self.namespaces = {
            each["metadata"]["name"]: each["metadata"]["labels"] for each in self.all("Namespace")
        }
        for other in map(Pod, self.all("Pod")):
            if other.node in self.nodes:
                self.nodes[other.node].pods.append(other)
            elif not other.node and other.nominated in self.nodes and other.name != self.pod.name:
                self.nodes[other.nominated].nominees.append(other)
        self.added_affinity = dig(self.args, "NodeAffinity", "addedAffinity") or {}
        self.weights = WEIGHTS | {
            each["name"]: each["weight"] for each in dig(profile, "plugins", "score", "enabled") or ()
        }
        self.hard = self.constraints("DoNotSchedule")

    def all(self, kind, namespace=None):
        of_kind = [obj for obj in self.objects if obj["kind"] == kind]
        return [obj for obj in of_kind if namespace in (None, obj["metadata"].get("namespace"))]

    def decide(self):
        count, names = len(self.nodes), self.named_nodes()
        if not count:
            return Verdict(message="no nodes available to schedule pods")
        outside = (["node(s) didn't satisfy plugin(s) [NodeAffinity]"], False)
        failures = {
            name: self.two_passes(node, node.pods) if names is None or name in names else outside
            for name, node in self.nodes.items()
        }
        feasible = sorted(name for name, failure in failures.items() if not failure)
        if self.pod.nominated in feasible:
            return Verdict([self.pod.nominated])
        if feasible:
            return Verdict(feasible, self.score([self.nodes[name] for name in feasible]))
        message = unavailable(count, [reason for reasons, _ in failures.values() for reason in reasons])
        if names == set():
            message = f"0/{count} nodes are available: pod affinity terms conflict."
        outcome = self.preempt({name for name, (_, resolvable) in failures.items() if resolvable})
        if isinstance(outcome, str):
            return Verdict(message=f"{message} preemption: {outcome}")
        return Verdict(message=message, preemption=outcome)

    def named_nodes(self):
        names = []
        for term in dig(self.pod.node_affinity, REQUIRED, "nodeSelectorTerms") or [{}]:
            listed = [set(each["values"]) for each in term.get("matchFields", ()) if each["operator"] == "In"]
            if not listed:
                return None
            names += set.intersection(*listed)
        return set(names)

    def two_passes(self, node, pods):
        blocking_nominees = [other for other in node.nominees if other.priority >= self.pod.priority]
        return (blocking_nominees and self.filter(node, pods + blocking_nominees)) or self.filter(node, pods)

    def filter(self, node, pods):
        for rule in (self.node_rules, self.ports, self.fit, self.spread, self.affinity):
            if failure := rule(node, pods):
                return failure
        return None

    def node_rules(self, node, pods):
        cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
        for broken, reason in (
            (node.cordoned and self.pod.untolerated([cordon], "NoSchedule"), "were unschedulable"),
            (self.pod.untolerated(node.taints, "NoSchedule", "NoExecute"), "had untolerated taint(s)"),
            (not node_allowed(self.added_affinity, node), "didn't match scheduler-enforced node affinity"),
            (not self.pod.wants(node), "didn't match Pod's node affinity/selector"),
        ):
            if broken:
                return [f"node(s) {reason}"], False
        return None

    def ports(self, node, pods):
        for mine in self.pod.ports:
            for theirs in (port for other in pods for port in other.ports):
                if mine == theirs or (mine[:2] == theirs[:2] and "0.0.0.0" in (mine[2], theirs[2])):
                    return ["node(s) didn't have free ports for the requested pod ports"], True
        return None

    def fit(self, node, pods):
        args = self.args.get("NodeResourcesFit", {})
        reasons, resolvable = ["Too many pods"] if len(pods) >= node.allocatable["pods"] else [], True
        for name, amount in self.pod.requests.items():
            ignored = "/" in name and (
                name in args.get("ignoredResources", ())
                or name.split("/")[0] in args.get("ignoredResourceGroups", ())
            )
            free = node.allocatable[name] - sum(other.requests[name] for other in pods)
            if amount and not ignored and amount > free:
                reasons.append(f"Insufficient {name}")
                resolvable &= amount <= node.allocatable[name]
        return (reasons, resolvable) if reasons else None

    def constraints(self, when):
        """Each with its full selector."""
        pod, args = self.pod, self.args.get("PodTopologySpread", {})
        found = []
        for each in pod.spec.get("topologySpreadConstraints", ()):
            selector = each.get("labelSelector")
            own = {key: pod.labels[key] for key in each.get("matchLabelKeys", ()) if key in pod.labels}
            if selector is not None:
                selector = {"matchExpressions": expressions(selector) + expressions({"matchLabels": own})}
            found.append(each | {"labelSelector": selector})
        if not found and (siblings := self.siblings()):
            system = [
                {"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "ScheduleAnyway"}
                for key, skew in ((HOSTNAME, 3), (ZONE, 5))
            ]
            selector = {"labelSelector": {"matchExpressions": siblings}}
            found = [each | selector for each in args.get("defaultConstraints", system)]
        return [each for each in found if each["whenUnsatisfiable"] == when]

    def siblings(self):
        pod = self.pod
        selectors = [{"matchLabels": each["spec"]["selector"]} for each in self.all("Service", pod.namespace)]
        selectors = [selector for selector in selectors if selects(selector, pod.labels)]
        for owner in pod.meta.get("ownerReferences", ()):
            for each in self.all(owner["kind"], pod.namespace):
                if owner["controller"] and each["metadata"]["name"] == owner["name"]:
                    selector = each["spec"]["selector"]
                    selectors.append({"matchLabels": selector} if each["apiVersion"] == "v1" else selector)
        return [each for selector in selectors for each in expressions(selector)]

    def spread_count(self, constraint, pods):
        selector = constraint["labelSelector"]
        return sum(
            other.namespace == self.pod.namespace
            and not other.terminating
            and selects(selector, other.labels)
            for other in pods
        )

    def domain_counts(self, constraint, keys, node=None, pods=None):
        counts = Counter()
        for each in self.nodes.values():
            if any(key not in each.labels for key in keys):
                continue
            if constraint.get("nodeAffinityPolicy") != "Ignore" and not self.pod.wants(each):
                continue
            if constraint.get("nodeTaintsPolicy") == "Honor" and self.pod.untolerated(
                each.taints, "NoSchedule", "NoExecute"
            ):
                continue
            domain = each.labels.get(constraint["topologyKey"], "")
            counts[domain] += self.spread_count(constraint, pods if each is node else each.pods)
        return counts

    def spread(self, node, pods):
        reason = "node(s) didn't match pod topology spread constraints"
        for constraint in self.hard:
            if constraint["topologyKey"] not in node.labels:
                return [f"{reason} (missing required label)"], False
            counts = self.domain_counts(constraint, [each["topologyKey"] for each in self.hard], node, pods)
            lowest = min(counts.values()) if len(counts) >= constraint.get("minDomains", 1) else 0
            itself = selects(constraint["labelSelector"], self.pod.labels)
            if counts[node.labels[constraint["topologyKey"]]] + itself - lowest > constraint["maxSkew"]:
                return [reason], True
        return None

    def picks(self, term, owner, other):
        """Whether the owner's term selects the other pod."""
        by_label = term.get("namespaceSelector")
        listed = term.get("namespaces") or ([owner.namespace] if by_label is None else [])
        in_scope = other.namespace in listed or selects(by_label, self.namespaces.get(other.namespace, {}))
        # Upstream also tries the incoming pod's namespace selectors on no labels at all.
        in_scope |= owner is self.pod and selects(by_label, {})
        return in_scope and selects(term.get("labelSelector"), other.labels)

    def affinity(self, node, pods):
        pod = self.pod
        # Upstream decides whether to run this filter before it adds nominees.
        placed = ((t, p, n) for n in self.nodes.values() for p in n.pods for t in p.away)
        repelled = (t["topologyKey"] in n.labels and self.picks(t, p, pod) for t, p, n in placed)
        if not (pod.near or pod.away or any(repelled)):
            return None
        everyone = [(p, n) for n in self.nodes.values() for p in (pods if n is node else n.pods)]

        def beside(term, host):
            key = term["topologyKey"]
            return key in node.labels and host.labels.get(key) == node.labels[key]

        if pod.near:
            keys = [term["topologyKey"] for term in pod.near]
            hosts = [host for other, host in everyone if all(self.picks(t, pod, other) for t in pod.near)]
            joined = all(any(beside(term, host) for host in hosts) for term in pod.near)
            first = (
                all(key in node.labels for key in keys)
                and not any(key in host.labels for key in keys for host in hosts)
                and all(self.picks(term, pod, pod) for term in pod.near)
            )
            if not joined and not first:
                return ["node(s) didn't match pod affinity rules"], False
        if any(beside(t, host) and self.picks(t, pod, other) for t in pod.away for other, host in everyone):
            return ["node(s) didn't match pod anti-affinity rules"], True
        if any(beside(t, host) and self.picks(t, other, pod) for other, host in everyone for t in other.away):
            return ["node(s) didn't satisfy existing pods anti-affinity rules"], True
        return None

    def score(self, nodes):
        if len(nodes) == 1:
            return {}
        discouraged = [self.pod.untolerated(node.taints, "PreferNoSchedule") for node in nodes]
        terms = self.pod.node_affinity.get(PREFERRED, []) + self.added_affinity.get(PREFERRED, [])
        preferred = [sum(t["weight"] for t in terms if term_matches(t["preference"], n)) for n in nodes]
        scores = {
            "TaintToleration": [100 - score for score in normalised(discouraged)],
            "NodeAffinity": terms and normalised(preferred),
            "NodeResourcesFit": list(map(self.fit_score, nodes)),
            "PodTopologySpread": self.spread_scores(nodes),
            "InterPodAffinity": self.affinity_scores(nodes),
            "NodeResourcesBalancedAllocation": self.balance_scores(nodes),
            "ImageLocality": list(map(self.image_score, nodes)),
        }
        return {
            plugin: {node.name: self.weights[plugin] * s for node, s in zip(nodes, values, strict=True)}
            for plugin, values in scores.items()
            if values
        }

    def fullness(self, node, resources, attribute):
        """(used, allocatable, weight) of each resource that counts."""
        for each in resources or [{"name": "cpu"}, {"name": "memory"}]:
            name, total = each["name"], node.allocatable[each["name"]]
            if total and (
                name in ("cpu", "memory", "ephemeral-storage") or getattr(self.pod, attribute)[name]
            ):
                used = sum(getattr(pod, attribute)[name] for pod in [*node.pods, self.pod])
                yield min(used, total), total, each.get("weight", 1)

    def fit_score(self, node):
        strategy = dig(self.args, "NodeResourcesFit", "scoringStrategy") or {"type": "LeastAllocated"}
        parts = [
            (100 * (total - used if strategy["type"] == "LeastAllocated" else used) // total, weight)
            for used, total, weight in self.fullness(node, strategy.get("resources"), "scored")
        ]
        shape = dig(strategy, "requestedToCapacityRatio", "shape")
        if shape:
            parts = [(score, weight) for used, weight in parts if (score := on_line(shape, used))]
        mean = Fraction(sum(s * weight for s, weight in parts), sum(weight for _, weight in parts) or 1)
        return math.floor(mean + Fraction(1, 2) if shape else mean)

    def balance_scores(self, nodes):
        resources = dig(self.args, "NodeResourcesBalancedAllocation", "resources")
        if not any(
            self.pod.requests[name] for name in [r["name"] for r in resources or ()] or DEFAULT_REQUESTS
        ):
            return None
        shares = ([used / total for used, total, _ in self.fullness(n, resources, "requests")] for n in nodes)
        return [int((1 - deviation(each)) * 100) for each in shares]

    def image_score(self, node):
        held = 0
        for image in self.pod.images:
            name = image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
            holders = sum(name in each.images for each in self.nodes.values())
            held += int(node.images.get(name, 0) * (holders / len(self.nodes)))
        low, high = 23 * MIB, 1000 * MIB * len(self.pod.images)
        return 100 * (min(max(held, low), high) - low) // (high - low)

    def spread_scores(self, nodes):
        soft = self.constraints("ScheduleAnyway")
        if not soft:
            return None
        strict = self.pod.spec.get("topologySpreadConstraints") or "PodTopologySpread" in self.args
        keys = [each["topologyKey"] for each in soft] if strict else []
        raw = {node: 0.0 for node in nodes if all(key in node.labels for key in keys)}
        for constraint in soft:
            key, counts = constraint["topologyKey"], self.domain_counts(constraint, keys)
            size = len(raw) if key == HOSTNAME else len({node.labels.get(key, "") for node in raw})
            for node in raw:
                if key in node.labels:
                    own = self.spread_count(constraint, node.pods)
                    count = own if key == HOSTNAME else counts[node.labels[key]]
                    raw[node] += count * math.log(size + 2) + (constraint["maxSkew"] - 1)
        raw = {node: math.floor(value + 0.5) for node, value in raw.items()}
        low, high = min(raw.values(), default=0), max(raw.values(), default=0)
        final = {node: 100 * (high + low - value) // high if high else 100 for node, value in raw.items()}
        return [final.get(node, 0) for node in nodes]

    def affinity_scores(self, nodes):
        pod, args = self.pod, self.args.get("InterPodAffinity", {})
        if args.get("ignorePreferredTermsOfExistingPods") and not pod.preferences():
            return None
        points = Counter()
        for host in self.nodes.values():
            for other in host.pods:
                theirs = other.preferences() + [(t, args.get("hardPodAffinityWeight", 1)) for t in other.near]
                matched = [
                    (term, weight) for term, weight in pod.preferences() if self.picks(term, pod, other)
                ]
                matched += [(term, weight) for term, weight in theirs if self.picks(term, other, pod)]
                for term, weight in matched:
                    if weight and term["topologyKey"] in host.labels:
                        points[term["topologyKey"], host.labels[term["topologyKey"]]] += weight
        if not points:
            return None
        raw = [sum(points[pair] for pair in node.labels.items()) for node in nodes]
        return [int(100 * ((value - min(raw)) / (max(raw) - min(raw) or 1))) for value in raw]

    def preempt(self, resolvable):
        """(node, victims), or why not."""
        pod = self.pod
        if pod.spec.get("preemptionPolicy") == "Never":
            return "not eligible due to preemptionPolicy=Never."
        if pod.nominated in resolvable and any(
            other.priority < pod.priority and other.terminating and other.preempted
            for other in self.nodes[pod.nominated].pods
        ):
            return "not eligible due to a terminating pod on the nominated node."
        reasons, candidates = [], []
        for node in self.nodes.values():
            kept = [other for other in node.pods if other.priority >= pod.priority]
            if node.name not in resolvable:
                reasons.append("Preemption is not helpful for scheduling")
            elif len(kept) == len(node.pods):
                reasons.append("No preemption victims found for incoming pod")
            elif failure := self.two_passes(node, kept):
                reasons += failure[0]
            else:
                candidates.append(self.candidate(node, kept))
        if not candidates:
            return unavailable(len(self.nodes), reasons)
        lowest = min(cost for cost, *_ in candidates)
        return max(each[1:] for each in candidates if each[0] == lowest)[1:]

    def candidate(self, node, kept):
        """(cost, when the most important victim started, node, victims)"""
        lower = sorted((p for p in node.pods if p not in kept), key=lambda p: (-p.priority, p.start))
        spent, protected = Counter(), []
        for other in lower:
            for budget in self.all("PodDisruptionBudget", other.namespace):
                selector, status = budget["spec"]["selector"], budget["status"]
                covered = other.labels and expressions(selector) and selects(selector, other.labels)
                if covered and other.name not in status.get("disruptedPods", ()):
                    spent[budget["metadata"]["name"]] += 1
                    if spent[budget["metadata"]["name"]] > status["disruptionsAllowed"]:
                        protected.append(other)
        for other in sorted(lower, key=lambda p: p not in protected):
            if not self.two_passes(node, [*kept, other]):
                kept = [*kept, other]
        victims = [other for other in lower if other not in kept]
        violations = sum(victim in protected for victim in victims)
        cost = violations, victims[0].priority, sum(v.priority + 2**31 for v in victims), len(victims)
        return cost, victims[0].start, node.name, [victim.name for victim in victims]


def on_line(shape, x):
    points = [(each["utilization"], 10 * each["score"]) for each in shape]
    if x <= points[0][0]:
        return points[0][1]
    for (x0, y0), (x1, y1) in pairwise(points):
        if x <= x1:
            return y0 + math.trunc(Fraction((y1 - y0) * (x - x0), x1 - x0))
    return points[-1][1]


def deviation(shares):
    if len(shares) < 3:
        return abs(shares[0] - shares[1]) / 2 if len(shares) == 2 else 0
    # Added one by one, since `sum` compensates for rounding and Go does not.
    total = squares = 0.0
    for share in shares:
        total += share
    for share in shares:
        squares += (share - total / len(shares)) * (share - total / len(shares))
    return math.sqrt(squares / len(shares))
