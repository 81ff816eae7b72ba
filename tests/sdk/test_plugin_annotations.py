"""Users' plugins load with deferred annotations (PEP 649), and with annotations as strings (PEP 563)."""

import pytest

from scheduler.config.errors import ConfigError
from scheduler.config.user_plugins import load_plugins
from tests.support import make_node, make_pod
from tests.support.engine import EngineHarness, with_args

HEADER = """
import dataclasses, functools, typing
from scheduler import Args, Plugin, node_score
if typing.TYPE_CHECKING:
    import numpy as np
    from elsewhere import Hidden
    from scheduler import Node, Nodes, Pod
"""
# It follows the plugin in each file.
ARGS_CLASS = """
class Settings(Args):
    points: int = 0
"""
FUNCTION = """
@node_score("Mine")
def mine(pod: Pod, node: Node | None, args: {}) -> np.float64:
    return args.points
"""
SCORE_METHOD = """
    name = "Mine"
    def score(self, state: Pod, nodes: Nodes) -> np.ndarray[Hidden]:
        return [self.args.points] * len(nodes)
"""
INIT_METHOD = """
    def __init__(self, args: {}, other: Hidden | None = None) -> None:
        self.args = args
"""
CLASS = f"class Mine(Plugin):{INIT_METHOD}{SCORE_METHOD}"
PLUGINS = {
    "function": FUNCTION.format("Settings"),
    "quoted": FUNCTION.format("'Settings'"),
    "Annotated": FUNCTION.format("typing.Annotated[Settings, 'note']"),
    "another annotation raises": FUNCTION.format("Settings").replace("pod: Pod", "pod: typing.absent"),
    "wrapped": FUNCTION.format("Settings").replace("\ndef", "\n@functools.singledispatch\ndef"),
    "class": CLASS.format("Settings"),
    "inherited": f"class Base(Plugin):{INIT_METHOD.format('Settings')}\nclass Mine(Base):{SCORE_METHOD}",
    "nested Args": CLASS.format("Nested") + "    class Nested(Args):\n        points: int = 0\n",
    "dataclass": "@dataclasses.dataclass\nclass Mine(Plugin):\n    args: Settings\n    other: Hidden = None"
    + SCORE_METHOD,
}


@pytest.fixture(params=["", "from __future__ import annotations"], ids=["deferred", "strings"])
def load_source(request, tmp_path):
    def load_source(source):
        path = tmp_path / "mine.py"
        path.write_text(request.param + HEADER + source + ARGS_CLASS)
        return load_plugins([path])

    return load_source


def get_scores(plugins, **args):
    harness = EngineHarness(make_node("a"), make_node("b"), plugins=plugins, profile=with_args(Mine=args))
    return harness.scores(make_pod("p"), "Mine")


@pytest.mark.parametrize("form", PLUGINS)
def test_a_plugin_gets_its_args_although_other_annotations_cannot_be_evaluated(load_source, form):
    assert get_scores(load_source(PLUGINS[form]), points=7) == [7, 7]


@pytest.mark.parametrize(
    "source",
    [
        "@node_score('Mine')\ndef mine(pod: Pod, node: Node) -> Hidden: return 7",
        f"class Mine(Plugin):{SCORE_METHOD.replace('self.args.points', '7')}",
    ],
    ids=["function", "class"],
)
def test_a_plugin_without_args_loads(load_source, source):
    assert get_scores(load_source(source)) == [7, 7]


@pytest.mark.parametrize(
    ("template", "name"), [(FUNCTION, "mine"), (CLASS, "Mine.__init__")], ids=["function", "class"]
)
@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ("Hidden", "name 'Hidden' is not defined"),
        ("np.Settings", "name 'np' is not defined"),
        ("typing.Settings", "module 'typing' has no attribute 'Settings'"),
    ],
)
def test_an_unresolvable_args_annotation_is_explained(load_source, template, name, annotation, cause):
    with pytest.raises(ConfigError) as caught:
        load_source(template.format(annotation))
    assert str(caught.value).endswith(
        f"mine.py: {name}: the annotation of args cannot be resolved: {cause}; "
        "define or import its class at module level, outside `if TYPE_CHECKING`"
    )


def test_an_unresolvable_field_of_the_args_class_is_named(load_source):
    plugins = load_source(FUNCTION.format("Broken") + "class Broken(Args):\n    points: Hidden = 0\n")
    with pytest.raises(ConfigError, match="Mine failed to start: NameError: name 'Hidden' is not defined"):
        get_scores(plugins)
