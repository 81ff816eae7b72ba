"""The load-aware plugins on random histories, against a reference that visits one node at a time."""

import math
import statistics
from random import Random

import numpy as np
import pytest

from scheduler.plugins.load.beta import log_beta_cdf
from scheduler.plugins.load.providers import load_sources
from scheduler.plugins.load.samples import samples_from_manifests
from tests.support import make_node, make_pod
from tests.support.engine import EngineHarness, bound
from tests.support.in_process import score_table
from tests.support.load import load_profile, node_metrics, started

PLUGINS = ("TargetLoadPacking", "LoadVariationRiskBalancing", "LowRiskOverCommitment")
MIB = 2**20
SIZES = {"cpu": (8000, 16000, 64000), "memory": (16384 * MIB, 65536 * MIB)}
DEFAULTS = {"cpu": 100, "memory": 200 * MIB}


def log_cdf(x, a, b):
    """By the hypergeometric series, whose terms are all positive. The product uses a continued fraction."""
    if x <= 0 or x >= 1:
        return 0 if x >= 1 else -math.inf
    if x > (a + 1) / (a + b + 2):
        return math.log1p(-math.exp(log_cdf(1 - x, b, a)))
    total, term, n = 0, 1, 0
    while term > 1e-17 * total:
        total, term, n = total + term, term * (a + b + n) * x / (a + 1 + n), n + 1
    gammas = math.lgamma(a + b) - math.lgamma(a + 1) - math.lgamma(b)
    return a * math.log(x) + b * math.log1p(-x) + gammas + math.log(total)


def test_the_beta_cdf_has_its_closed_forms():
    x = np.linspace(0, 1, 21)
    forms = {
        (1, 1): x,
        (2, 2): 3 * x**2 - 2 * x**3,
        (0.5, 0.5): np.arcsin(x**0.5) * 2 / np.pi,
        (0.01, 1): x**0.01,
    }
    for (a, b), expected in forms.items():
        assert np.exp(log_beta_cdf(x, np.full(21, a), np.full(21, b))) == pytest.approx(expected, abs=1e-9)


def test_the_beta_cdf_from_flat_to_sharp():
    random, cases = Random(1), []
    for _ in range(1000):
        mu, k = random.uniform(0.005, 0.995), 10 ** random.uniform(-2, 6)
        near = random.gauss(mu, math.sqrt(mu * (1 - mu) / (k + 1)))
        cases.append((min(max(random.choice([near, random.random()]), 1e-4), 0.9999), mu * k, (1 - mu) * k))
    expected = [log_cdf(*case) for case in cases]
    assert log_beta_cdf(*np.array(cases).T) == pytest.approx(expected, rel=1e-7, abs=1e-7)


class Pod:
    def __init__(self, random, name):
        def amounts(unit):
            request = random.choice([0, 100, 250, 1000]) * unit
            return request, request * random.choice([0, 1, 2, 8])

        self.containers = [{"cpu": amounts(1), "memory": amounts(MIB)} for _ in range(random.randint(1, 3))]
        self.start, self.node = math.inf, None
        specs = [
            {
                "name": f"c{i}",
                "resources": {
                    key: {r: quantity(r, pair[side]) for r, pair in container.items() if pair[side]}
                    for side, key in enumerate(("requests", "limits"))
                },
            }
            for i, container in enumerate(self.containers)
        ]
        sidecars = [spec | {"restartPolicy": "Always"} for spec in specs[2:]]
        self.manifest = make_pod(name, containers=specs[:2], initContainers=sidecars)

    def request(self, resource):
        return sum(c[resource][0] for c in self.containers)

    def scored(self, resource):
        return sum(c[resource][0] or DEFAULTS[resource] for c in self.containers)

    def limit(self, resource):
        return max(sum(c[resource][1] for c in self.containers), self.request(resource))

    def predicted(self):
        return sum(c["cpu"][1] or c["cpu"][0] * 1.5 or 1000 for c in self.containers)


def quantity(resource, amount):
    return f"{amount}m" if resource == "cpu" else str(amount)


class Reference:
    """One node, with the default arguments."""

    def __init__(self, size, pods, readings, now):
        self.size, self.pods = size, pods
        self.measured = bool(readings) and now - readings[-1][0] <= 180
        self.window = [usage for at, usage in readings if readings[-1][0] - at <= 900]
        self.new = [pod for pod in pods if self.measured and pod.start > readings[-1][0] - 60]

    def level(self, resource):
        return max(self.window[-1][resource], statistics.fmean(usage[resource] for usage in self.window))

    def sigma(self, resource):
        deviation = statistics.pstdev([usage[resource] for usage in self.window]) if self.measured else 0
        return min(deviation / self.size[resource], 1)

    def expected(self, resource, guess):
        if not self.measured:
            return sum(pod.scored(resource) for pod in self.pods)
        return self.level(resource) + sum(map(guess, self.new))

    def fits(self, pod):
        return not self.measured or all(
            100 * (self.window[-1][r] + sum(p.scored(r) for p in (*self.new, pod))) <= 90 * self.size[r]
            for r in SIZES
        )

    def packing(self, pod):
        used = 100 * (self.expected("cpu", Pod.predicted) + pod.predicted()) / self.size["cpu"]
        return 40 + 60 * used / 40 if used <= 40 else max(40 * (100 - used) / 60, 0)

    def variation(self, pod):
        def risk(r):
            mu = min((self.expected(r, lambda p: p.scored(r)) + pod.request(r)) / self.size[r], 1)
            return (mu + self.sigma(r)) / 2

        return 100 * (1 - max(map(risk, SIZES)))

    def over_commitment(self, pod):
        def risk(r):
            size = self.size[r]
            requests, limits = sum(p.request(r) for p in self.pods), sum(p.limit(r) for p in self.pods)
            excess = limits + pod.limit(r) - size
            limit_risk = excess / (excess + size - min(requests + pod.request(r), size)) if excess > 0 else 0
            return (limit_risk + 1 - self.within(r, min(requests / size, 1), limits / size)) / 2

        return 100 * (1 - max(map(risk, SIZES))) if any(map(pod.limit, SIZES)) else 0

    def within(self, r, requests, limits):
        if not self.measured or not limits:
            return 1
        mu = min((self.level(r) + sum(pod.request(r) for pod in self.new)) / self.size[r], 1)
        sigma = min(self.sigma(r) * math.sqrt(5), math.sqrt(0.99 * mu * (1 - mu)))
        if not sigma:
            return mu <= requests
        k = min(mu * (1 - mu) / sigma**2 - 1, 1e6)
        return math.exp(log_cdf(requests, mu * k, (1 - mu) * k) - log_cdf(limits, mu * k, (1 - mu) * k))


class World:
    def __init__(self, seed):
        self.random, self.now = Random(seed), 1_800_000_000
        self.harness = EngineHarness(profile=load_profile(*PLUGINS, "NodeLoadFit"))
        self.names = [f"n{i:02}" for i in range(16)]
        self.sizes, self.pods, self.readings = {}, [], {name: [] for name in self.names}
        for name in self.names[:12]:
            self.put_node(name)

    def put_node(self, name=None):
        name = name or self.random.choice(self.names)
        size = self.sizes[name] = {r: self.random.choice(choices) for r, choices in SIZES.items()}
        self.harness.put(make_node(name, cpu=quantity("cpu", size["cpu"]), memory=size["memory"]))

    def delete_node(self):
        if self.sizes.pop(name := self.random.choice(self.names), None):
            self.harness.delete(make_node(name))

    def schedule(self):
        pod = Pod(self.random, "p")
        self.harness.put(pod.manifest)
        ((_, pod.node),) = self.harness.outcomes()
        if pod.node:
            self.pods.append(pod)
        else:
            self.harness.delete(pod.manifest)

    def start_pod(self):
        for pod in [pod for pod in self.pods if pod.start == math.inf][:2]:
            pod.start = self.now - self.random.choice([0, 30, 600])
            self.harness.put(bound(pod.manifest, pod.node) | {"status": started(pod.start)})

    def delete_pod(self):
        if self.pods:
            self.harness.delete(self.pods.pop(self.random.randrange(len(self.pods))).manifest)

    def poll(self):
        self.now += self.random.choice([30, 30, 120])
        for name in self.random.sample(self.names, 9):
            busy = self.random.choice([0.1, 0.3, 1.1])
            usage = {r: int(self.random.random() * busy * choices[0]) for r, choices in SIZES.items()}
            self.readings[name].append((self.now, usage))
        manifests = [
            node_metrics(name, at, **{r: quantity(r, amount) for r, amount in usage.items()})
            for name, readings in self.readings.items()
            for at, usage in readings
        ]
        (sample,) = samples_from_manifests(manifests, load_sources(self.harness.engine.profiles.values()))
        self.harness.engine.upsert(sample, 0)

    def reference(self, name):
        readings = self.readings[name]
        return Reference(self.sizes[name], [pod for pod in self.pods if pod.node == name], readings, self.now)


@pytest.mark.parametrize("seed", range(5))
def test_every_score_and_refusal_matches_the_reference(seed):
    harness = World(seed)
    steps = {
        harness.schedule: 8,
        harness.start_pod: 3,
        harness.poll: 2,
        harness.delete_pod: 1,
        harness.put_node: 1,
        harness.delete_node: 1,
    }
    # The same few pods are asked about again and again, so that remembered results are tested too.
    probes, compared = [Pod(harness.random, f"probe-{i}") for i in range(3)], 0
    for _ in range(150):
        harness.random.choices(list(steps), steps.values())[0]()
        pod = harness.random.choice(probes)
        nodes = {name: harness.reference(name) for name in harness.sizes}
        roomy = {
            name: node
            for name, node in nodes.items()
            if node.fits(pod)
            and all(
                not pod.request(r) or sum(p.request(r) for p in (*node.pods, pod)) <= node.size[r]
                for r in SIZES
            )
        }
        decision = harness.harness.decide(pod.manifest)
        assert sorted(decision.feasible_nodes()) == sorted(roomy)
        if len(roomy) > 1:
            table = score_table(decision)
            formulas = (Reference.packing, Reference.variation, Reference.over_commitment)
            for plugin, formula in zip(PLUGINS, formulas, strict=True):
                expected = {name: formula(node, pod) for name, node in roomy.items()}
                assert table[plugin] == pytest.approx(expected, abs=0.500001), plugin
            compared += len(roomy)
    assert compared > 800
