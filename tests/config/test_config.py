"""KubeSchedulerConfiguration: the rules for enabling plugins, the errors, and the forms a file may take."""

import json

import pytest
import yaml

from scheduler.config.errors import ConfigError
from scheduler.config.load import build_config, load_config
from scheduler.config.registry import Registry
from scheduler.config.schema import parse_duration
from scheduler.framework.args import Args
from scheduler.framework.interface import QueueSort
from scheduler.framework.spec import Spec
from scheduler.service.settings import election_for
from tests.support.engine import HEADER, PREFERRED, REQUIRED, ZONE, configure, expression, named, with_args

TAINTS, AFFINITY, FIT, IMAGES = "TaintToleration", "NodeAffinity", "NodeResourcesFit", "ImageLocality"
SPREAD, PODS, BALANCE = "PodTopologySpread", "InterPodAffinity", "NodeResourcesBalancedAllocation"
DEFAULTS = {TAINTS: 3, AFFINITY: 2, FIT: 1, SPREAD: 2, PODS: 2, "DynamicResources": 2, BALANCE: 1, IMAGES: 1}
START = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"


def weighted(name, weight):
    return [{"name": name, "weight": weight}]


def without(*names):
    return {name: weight for name, weight in DEFAULTS.items() if name not in names}


# (plugins, the score plugins in order with their weights)
MERGES = [
    ({}, DEFAULTS),
    ({"multiPoint": {"disabled": named(SPREAD)}}, without(SPREAD)),
    ({"multiPoint": {"enabled": weighted(FIT, 9)}}, DEFAULTS | {FIT: 9}),
    ({"multiPoint": {"enabled": named(TAINTS)}}, DEFAULTS | {TAINTS: 1}),
    ({"multiPoint": {"enabled": weighted(FIT, 4), "disabled": named(FIT)}}, without(FIT) | {FIT: 4}),
    (
        {
            "multiPoint": {
                "disabled": named("*"),
                "enabled": named(IMAGES, "PrioritySort", "DefaultBinder", TAINTS),
            }
        },
        {IMAGES: 1, TAINTS: 1},
    ),
    ({"score": {"disabled": named(BALANCE)}}, without(BALANCE)),
    ({"score": {"disabled": named("*"), "enabled": named(IMAGES, PODS)}}, {IMAGES: 1, PODS: 1}),
    ({"score": {"enabled": weighted(IMAGES, 5)}}, {IMAGES: 5} | without(IMAGES)),
    ({"score": {"enabled": weighted(PODS, 0)}}, {PODS: 1} | without(PODS)),
    ({"score": {"enabled": weighted(FIT, 5), "disabled": named(FIT)}}, without(FIT) | {FIT: 5}),
    (
        {"multiPoint": {"enabled": weighted(FIT, 9)}, "score": {"enabled": weighted(FIT, 5)}},
        {FIT: 5} | without(FIT),
    ),
    (
        {"multiPoint": {"disabled": named(TAINTS)}, "score": {"enabled": named(TAINTS, IMAGES)}},
        {IMAGES: 1} | without(TAINTS, IMAGES) | {TAINTS: 1},
    ),
]


@pytest.mark.parametrize(("plugins", "expected"), MERGES)
def test_order_and_weights(plugins, expected):
    [profile] = configure({"plugins": plugins}).profiles
    assert [(step.name, step.weight) for step in profile.scores] == list(expected.items())


def test_the_default_filters_run_in_upstreams_order():
    expected = ["NodeUnschedulable", "NodeName", TAINTS, AFFINITY, "NodePorts", FIT, SPREAD, PODS]
    assert [step.name for step in load_config().profiles[0].filters if step.name in expected] == expected


def test_disabling_a_plugin_at_one_point_leaves_the_others():
    [profile] = configure({"plugins": {"filter": {"disabled": named(TAINTS)}}}).profiles
    assert TAINTS not in [step.name for step in profile.filters if step.run]
    assert TAINTS in [step.name for step in profile.scores]


def test_profile_names():
    assert [profile.name for profile in load_config().profiles] == ["berth"]
    assert [profile.name for profile in load_config(scheduler_name="mine").profiles] == ["mine"]
    with pytest.raises(ConfigError, match="none is named 'mine', which --scheduler-name asks for"):
        build_config(HEADER | {"profiles": [{"schedulerName": "theirs"}]}, "mine")
    with pytest.raises(ConfigError, match=r"^--scheduler-name: must not be empty"):
        load_config(scheduler_name="")
    assert load_config(scheduler_name="BinPacker").warnings == []
    [warning] = load_config(scheduler_name="berth ").warnings
    assert warning.startswith("profiles[0].schedulerName: the API server refuses Events from 'berth '")


def test_each_name_has_a_lease_of_its_own():
    configs = [load_config(scheduler_name=name) for name in ("berth", "packer", "Packer", "PACKER")]
    leases = [election_for(config.document.leader_election, config, None).name for config in configs]
    assert leases[:2] == ["berth", "berth-packer"]
    assert len(set(leases)) == 4


def test_disabling_or_configuring_an_absent_plugin_is_a_warning_and_changes_nothing():
    config = configure(
        {"plugins": {"score": {"disabled": named("*x", "imagelocality")}}} | with_args(Peaks={})
    )
    assert {step.name: step.weight for step in config.profiles[0].scores} == DEFAULTS
    assert config.warnings[1:] == [
        "profiles[0].plugins.score.disabled[1] has no effect: "
        "unknown plugin 'imagelocality'; did you mean 'ImageLocality'?",
        "profiles[0].pluginConfig[0] has no effect: "
        "Peaks is a Go plugin of scheduler-plugins, which Berth does not have",
    ]


def test_fields_with_no_meaning_here_and_nulls_are_accepted():
    args = {"apiVersion": HEADER["apiVersion"], "kind": "DynamicResourcesArgs", "filterTimeout": "5s"}
    profile = with_args(DynamicResources=args, NodeAffinity=None) | {"plugins": None}
    config = configure(profile, parallelism=4, percentageOfNodesToScore=50.0, clientConnection={"qps": 7})
    assert config.document.client_connection.qps == 7


def error_of(*profiles, **fields):
    with pytest.raises(ConfigError) as caught:
        configure(*profiles, **fields)
    return str(caught.value)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kind": "Pod"}, "kind: is 'Pod', and must be KubeSchedulerConfiguration"),
        ({"apiVersion": None}, "needs the field `apiVersion`"),
        (
            {"apiVersion": "kubescheduler.config.k8s.io/v1beta3"},
            "apiVersion: 'kubescheduler.config.k8s.io/v1beta3' is not allowed; "
            "did you mean 'kubescheduler.config.k8s.io/v1'?",
        ),
        ({"profile": []}, "unknown field 'profile'; did you mean 'profiles'?"),
        ({"clientConnection": {"QPS": 1}}, "clientConnection: unknown field 'QPS'; did you mean 'qps'?"),
        ({"parallelism": "16"}, "parallelism: expected a whole number, got a string"),
        ({"percentageOfNodesToScore": 101}, "percentageOfNodesToScore: expected a whole number <= 100"),
        ({"podInitialBackoffSeconds": 0}, "podInitialBackoffSeconds: expected a whole number >= 1"),
        (
            {"podInitialBackoffSeconds": 11},
            "podMaxBackoffSeconds: must not be less than podInitialBackoffSeconds",
        ),
        ({"profiles": {"schedulerName": "a"}}, "profiles: expected a list, got a mapping"),
        (
            {"profiles": [{"schedulerName": "a"}, {}]},
            "profiles[1].schedulerName: is required when there are several profiles",
        ),
        ({"profiles": [{"schedulerName": "a"}] * 2}, "profiles[1].schedulerName: 'a' is used twice"),
        (
            {"profiles": [{"schedulerName": "\x1b[2J"}]},
            r"profiles[0].schedulerName: '\x1b[2J' has a character that cannot be printed",
        ),
    ],
)
def test_errors_in_the_document(fields, message):
    assert error_of(**fields) == message


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ({"scores": {}}, ": unknown field 'scores'; did you mean 'score'?"),
        (
            {"score": {"enabled": named("NodeAfinity")}},
            ".score.enabled[0].name: unknown plugin 'NodeAfinity'; did you mean 'NodeAffinity'?",
        ),
        (
            {"filter": {"enabled": named("nodeports")}},
            ".filter.enabled[0].name: unknown plugin 'nodeports'; did you mean 'NodePorts'?",
        ),
        (
            {"multiPoint": {"enabled": named("PreemptionToleration")}},
            ".multiPoint.enabled[0].name: "
            "PreemptionToleration is a Go plugin of scheduler-plugins, which Berth does not have",
        ),
        (
            {"score": {"enabled": named("NodeResourcesGpu2")}},
            ".score.enabled[0].name: unknown plugin 'NodeResourcesGpu2'; "
            "Go plugins do not load, and one in Python needs --plugin",
        ),
        ({"score": {"enabled": [FIT]}}, ".score.enabled[0]: expected a mapping, got a string"),
        ({"score": {"enabled": named(FIT, FIT)}}, f".score.enabled[1].name: {FIT} is listed twice"),
        ({"score": {"enabled": weighted(FIT, -1)}}, ".score.enabled[0].weight: expected a whole number >= 0"),
        ({"score": {"enabled": named("NodePorts")}}, ".score.enabled[0]: NodePorts is not a score plugin"),
        ({"queueSort": {"disabled": named("*")}}, ".queueSort: needs exactly one plugin, and has 0"),
        ({"bind": {"disabled": named("DefaultBinder")}}, ".bind: needs at least one plugin"),
    ],
)
def test_errors_in_plugin_lists(plugins, message):
    assert error_of({"plugins": plugins}) == f"profiles[0].plugins{message}"


def ratio(*utilizations):
    shape = [{"utilization": x, "score": 1} for x in utilizations]
    return {
        "scoringStrategy": {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}}
    }


def listed(*changes):
    constraint = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    return {"defaultingType": "List", "defaultConstraints": [constraint | change for change in changes]}


def required(*terms):
    return {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


SHAPE = ".scoringStrategy.requestedToCapacityRatio.shape"
TERMS = f".addedAffinity.{REQUIRED}.nodeSelectorTerms"


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("NodePorts", {"x": 1}, ": unknown field 'x'; there are none here"),
        (FIT, {"kind": "NodeAffinityArgs"}, ".kind: must be NodeResourcesFitArgs"),
        (FIT, {"scoringStrategy": {}}, ".scoringStrategy: needs the field `type`"),
        (
            FIT,
            {"scoringStrategy": {"type": "MostAlocated"}},
            ".scoringStrategy.type: 'MostAlocated' is not allowed; did you mean 'MostAllocated'?",
        ),
        (FIT, {"ignoredResourceGroups": ["a.io/x"]}, ".ignoredResourceGroups[0]: a group is the part"),
        (FIT, ratio(), f"{SHAPE}: needs at least one point"),
        (FIT, ratio(5, 5), f"{SHAPE}[1].utilization: must be greater than that of the point before"),
        (FIT, ratio(101), f"{SHAPE}[0].utilization: expected a whole number <= 100"),
        (BALANCE, {"resources": weighted("cpu", 2)}, ".resources[0].weight: must be 1"),
        (BALANCE, {"resources": named("cpu", "cpu")}, ".resources[1].name: 'cpu' is listed twice"),
        (PODS, {"hardPodAffinityWeight": 101}, ".hardPodAffinityWeight: expected a whole number <= 100"),
        (SPREAD, listed({}) | {"defaultingType": None}, ".defaultingType: must be List"),
        (SPREAD, listed({"maxSkew": 0}), ".defaultConstraints[0].maxSkew: must be greater than 0"),
        (SPREAD, listed({"maxSkew": 10**30}), ".defaultConstraints[0].maxSkew: expected a whole number <="),
        (SPREAD, listed({"minDomains": 0}), ".defaultConstraints[0].minDomains: must be greater than 0"),
        (SPREAD, listed({"topologyKey": ""}), ".defaultConstraints[0].topologyKey: '' is not a name"),
        (SPREAD, listed({"topologyKey": "my zone"}), ".defaultConstraints[0].topologyKey: 'my zone' is not"),
        (FIT, {"ignoredResources": ["a.io/x,b.io/y"]}, ".ignoredResources[0]: 'a.io/x,b.io/y' is not a name"),
        (
            AFFINITY,
            required({"matchExpressions": [expression("disk=ssd", "Exists")]}),
            f"{TERMS}[0].matchExpressions[0]: 'disk=ssd' is not a name",
        ),
        (SPREAD, listed({"labelSelector": {}}), ".defaultConstraints[0].labelSelector: must not be set"),
        (SPREAD, listed({}, {"maxSkew": 2}), ".defaultConstraints[1]: repeats an earlier topologyKey"),
        (AFFINITY, required(), f"{TERMS}: needs at least one term"),
        (AFFINITY, required({"matchLabels": {}}), f"{TERMS}[0]: unknown field 'matchLabels'"),
        (
            AFFINITY,
            required({"matchExpressions": [expression("k", "Gt", "x")]}),
            f"{TERMS}[0].matchExpressions[0]: operator Gt needs exactly one integer value",
        ),
        (
            AFFINITY,
            required({"matchFields": [expression("spec.x", "In", "a")]}),
            f"{TERMS}[0].matchFields[0]: must be metadata.name",
        ),
        (
            AFFINITY,
            {"addedAffinity": {PREFERRED: [{"weight": -1}]}},
            f".addedAffinity.{PREFERRED}[0].weight: must not be negative",
        ),
        (
            "DefaultPreemption",
            {"minCandidateNodesPercentage": 0, "minCandidateNodesAbsolute": 0},
            ".minCandidateNodesAbsolute: cannot be 0",
        ),
    ],
)
def test_errors_in_arguments(name, args, message):
    assert error_of(with_args(**{name: args})).startswith(f"profiles[0].pluginConfig[0].args{message}")


def test_a_plugin_is_configured_once():
    message = error_of({"pluginConfig": named(FIT, FIT)})
    assert message == f"profiles[0].pluginConfig[1].name: {FIT} is configured twice"


class OwnSortArgs(Args, frozen=True):
    time_unit: int = 1


class OwnSort(QueueSort):
    spec = Spec("OwnSort", args=OwnSortArgs)

    def __init__(self, args: OwnSortArgs):
        self.rate = 1 / args.time_unit

    def sort_key(self, pod, queued_at):
        return (queued_at * self.rate,)


def test_a_users_plugin_is_checked_like_a_built_in_one():
    own = {
        "schedulerName": "a",
        "plugins": {"queueSort": {"enabled": named("OwnSort"), "disabled": named("*")}},
    }
    [profile] = configure(own | with_args(OwnSort={"timeUnit": 4}), extra=[OwnSort]).profiles
    assert profile.queue_sort.rate == 0.25
    assert "did you mean 'timeUnit'?" in error_of(with_args(OwnSort={"time_unit": 4}), extra=[OwnSort])
    assert "OwnSort failed to start: ZeroDiv" in error_of(with_args(OwnSort={"timeUnit": 0}), extra=[OwnSort])
    assert error_of(own, {"schedulerName": "b"}, extra=[OwnSort]) == (
        "profiles[1].plugins.queueSort: must be OwnSort: profiles share one queue"
    )
    with pytest.raises(ConfigError, match="two plugins are named 'OwnSort'"):
        Registry(extra=[OwnSort, OwnSort])


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("500ms", 0.5), ("1m30s", 90), ("1.5h", 5400)])
def test_durations(text, seconds):
    assert parse_duration(text, "field") == seconds


@pytest.mark.parametrize("text", ["", "15", "1d", "-1s", "1 s"])
def test_malformed_durations(text):
    with pytest.raises(ConfigError, match=f"^field: '{text}' is not a duration"):
        parse_duration(text, "field")


DOCUMENT = HEADER | {"podMaxBackoffSeconds": 42, "clientConnection": {"kubeconfig": "/é"}}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    "text",
    [
        "# a comment\n---\n" + yaml.safe_dump(DOCUMENT, allow_unicode=True) + "---\n",
        yaml.safe_dump(DOCUMENT, default_flow_style=True),
        json.dumps(DOCUMENT, indent="\t", ensure_ascii=False),
    ],
    ids=["yaml", "flow", "json"],
)
def test_files_as_editors_save_them(tmp_path, text, encoding, newline):
    (tmp_path / "config").write_text(text, encoding, newline=newline)
    config = load_config(tmp_path / "config")
    assert (config.backoff.maximum, config.document.client_connection.kubeconfig) == (42, "/é")


def test_anchors_and_merge_keys(tmp_path):
    first = "- &a {schedulerName: a, plugins: {score: {disabled: [name: '*']}}}"
    (tmp_path / "config").write_text(f"{START}profiles:\n{first}\n- {{<<: *a, schedulerName: b}}\n")
    assert [(p.name, p.scores) for p in load_config(tmp_path / "config").profiles] == [("a", ()), ("b", ())]


def aliases(seed, levels):
    lines = [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 10)}]" for i in range(1, levels + 1)]
    return "\n".join([f"a0: &a0 {seed}", *lines, f"kind: *a{levels}"])


BAD_FILES = {
    "empty": ("# nothing\n", "holds 0 documents"),
    "two documents": (f"{START}---\n{START}", "holds 2 documents"),
    "a list": ("- 1", "expected a mapping, got a list"),
    "a tab": (f"{START}profiles:\n\t- x", "line 4: not valid YAML or JSON"),
    "cut short": ('{\n"kind": "KubeSch', "line 2: not valid YAML or JSON"),
    "a key twice": (
        f"{START}parallelism: 1\nparallelism: 2",
        "line 4: not valid YAML or JSON: key 'parallelism'",
    ),
    "a JSON key twice": (
        json.dumps(HEADER)[:-1] + ',\n"parallelism": 1, "parallelism": 2}',
        "key 'parallelism' appears twice",
    ),
    "latin-1": (START.encode() + b"# caf\xe9", "line 3: is not UTF-8 or UTF-16 text"),
    "a control character": (f"{START}x: \x01", "not valid YAML or JSON"),
    "a python tag": (f"{START}x: !!python/name:len ''", "line 3: not valid YAML or JSON"),
    "a false tag": (f"{START}x: !!bool maybe", "not valid YAML or JSON"),
    "an empty tag": (f"{START}x: !!int ''", "not valid YAML or JSON"),
    "a list tagged as a set": (f"{START}x: !!set [a]", "not valid YAML or JSON"),
    "many aliases": (aliases("x", 9), "aliases expand to more than"),
    "aliases of a long text": (aliases("x" * 10_000, 4), "aliases expand to more than"),
    "an alias of itself": ("a: &a [*a]", "aliases expand to more than"),
    "deep YAML": ("[" * 50_000, "not valid YAML or JSON"),
    "nested": ("[" * 101 + "]" * 101, "nested more than 100 deep"),
    "deep JSON": ('{"a":' * 50_000, "not valid YAML or JSON"),
    "too large": (" " * (4 * 2**20 + 1), "is larger than the limit of 4 MiB"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(tmp_path, case):
    content, words = BAD_FILES[case]
    path = tmp_path / "config"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ConfigError) as caught:
        load_config(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert words in str(caught.value)


def test_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(ConfigError, match="absent: cannot be read: No such file"):
        load_config(tmp_path / "absent")
    with pytest.raises(ConfigError, match="cannot be read: Is a directory"):
        load_config(tmp_path)
