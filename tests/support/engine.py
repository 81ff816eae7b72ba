"""An engine driven with manifests and a hand-wound clock, and terse builders for placement rules."""

import itertools

from scheduler.config.load import build_config
from scheduler.config.registry import Registry
from scheduler.engine.effects import BindPod, ReportFailure
from scheduler.engine.engine import Engine
from scheduler.engine.time_budget import STEP_SECONDS
from scheduler.framework import interface
from scheduler.framework.preemption import PostFilter
from scheduler.framework.spec import Spec
from scheduler.plugins.families import STORED
from tests.support import make_pod
from tests.support.in_process import parse_object, score_table

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
GPU = "example.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TERMINATING = {"deletionTimestamp": "2100-01-01T00:00:00Z"}
HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


POINTS = {
    "pre_enqueue": interface.PreEnqueue,
    "sort_key": interface.QueueSort,
    "filter": interface.Filter,
    "post_filter": PostFilter,
    "score": interface.Score,
    "reserve": interface.Reserve,
    "permit": interface.Permit,
    "pre_bind": interface.PreBind,
    "bind": interface.Bind,
    "post_bind": interface.PostBind,
}


def built_in(name="Test", **members):
    """A plugin class such as Berth's own, from methods that take no `self` and fields of its Spec."""
    methods = {key: staticmethod(value) for key, value in members.items() if callable(value)}
    spec = Spec(name, **{key: value for key, value in members.items() if key not in methods})
    the_pod, nothing = staticmethod(lambda pod, _: pod), staticmethod(lambda *_: None)
    defaults = {"pre_filter": the_pod, "pre_score": the_pod, "unreserve": nothing}
    bases = tuple(point for method, point in POINTS.items() if method in methods)
    return type(name, bases, {"spec": spec, **defaults, **methods})


def time_for(members):
    """A timer for one step, which runs out after about so many members of a gang."""
    calls = itertools.count(1)
    return lambda: next(calls) * STEP_SECONDS / members


def configure(*profiles, extra=(), **fields):
    return build_config({**HEADER, "profiles": list(profiles), **fields}, registry=Registry(extra=extra))


def with_args(**args):
    return {"pluginConfig": [{"name": name, "args": values} for name, values in args.items()]}


def named(*names):
    return [{"name": name} for name in names]


class EngineHarness:
    """`plugins` are classes to enable beside the defaults; other keywords are fields of the configuration."""

    def __init__(self, *objects, profile=None, plugins=(), seed=0, fence_owner="", **fields):
        enabled = {"plugins": {"multiPoint": {"enabled": named(*(plugin.spec.name for plugin in plugins))}}}
        config = configure(enabled | (profile or {}), extra=plugins, **fields)
        self.engine = Engine(
            config.profiles, STORED, backoff=config.backoff, seed=seed, fence_owner=fence_owner
        )
        self.now = 0.0
        self.engine.tick(self.now)
        self.put(*objects)

    def put(self, *objects):
        for obj in objects:
            self.engine.upsert(parse_object(obj), self.now)

    def delete(self, *objects):
        for obj in objects:
            self.engine.delete(parse_object(obj), self.now)

    def wait(self, seconds):
        self.now += seconds
        self.engine.tick(self.now)

    def run(self):
        """The effects so far, and those of every cycle that is ready."""
        # The service does not ask an idle engine either.
        while not self.engine.is_idle and self.engine.schedule_one(self.now):
            pass
        return self.engine.take_effects()

    def outcomes(self):
        """From `run`: (pod, its node) for each Binding, and (pod, None) for each failed attempt."""
        effects = [effect for effect in self.run() if isinstance(effect, BindPod | ReportFailure)]
        return [(effect.pod.name, effect.node if isinstance(effect, BindPod) else None) for effect in effects]

    def decide(self, pod):
        return self.engine.decide(parse_object(pod))

    def feasible(self, pod):
        return sorted(self.decide(pod).feasible_nodes())

    def reasons(self, pod):
        """The items of the filters' message. Empty if the pod fits."""
        return self.decide(pod).message.partition(" nodes are available: ")[2].partition(". preemption")[0]

    def scores(self, pod, plugin):
        """Weighted, in the order of the nodes' names. None if the plugin skipped."""
        table = score_table(self.decide(pod)).get(plugin)
        return table and [table[name] for name in sorted(table)]


def edited(obj, **parts):
    """A copy with some fields of its metadata, spec or status replaced."""
    return obj | {part: obj.get(part, {}) | fields for part, fields in parts.items()}


def bound(pod, node):
    return edited(pod, spec={"nodeName": node})


def replicas(app, *nodes, **fields):
    return [make_pod(f"{app}-{i}", node=node, labels={"app": app}, **fields) for i, node in enumerate(nodes)]


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_terms(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def pod_term(app, key=HOSTNAME, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def away_from(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spread(app, key=ZONE, when="DoNotSchedule", **fields):
    return {"maxSkew": 1, "whenUnsatisfiable": when, **pod_term(app, key), **fields}


def manifest(version, kind, name, *, labels=None, namespace="default", **parts):
    metadata = {"name": name, "labels": labels or {}} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **parts}


def namespace(name, **labels):
    return manifest("v1", "Namespace", name, labels=labels, namespace=None)


def service(name, selector, namespace="default"):
    return manifest("v1", "Service", name, namespace=namespace, spec={"selector": selector})


def budget(name, labels, allowed, namespace="default", **status):
    return manifest(
        "policy/v1",
        "PodDisruptionBudget",
        name,
        namespace=namespace,
        spec={"selector": {"matchLabels": labels}},
        status={"disruptionsAllowed": allowed, **status},
    )
