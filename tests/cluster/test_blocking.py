"""A signal that comes during the imports, and a plugin that blocks the event loop."""

import os
import signal
import sys

import pytest

from tests.support import make_node, make_pod, wait_for
from tests.support.configs import write_config
from tests.support.scraping import metric, records

WAIT_FOR_FILE = """
import pathlib, time

def wait():
    pathlib.Path({directory!r}, "waiting").touch()
    while not pathlib.Path({directory!r}, "go").exists():
        time.sleep(0.02)
"""
STUCK_PLUGIN = """
from scheduler import node_filter

@node_filter(name="Stuck")
def stuck(pod, node):
    wait()
"""
# Python runs a sitecustomize module at startup. This one holds up the first of Berth's slow imports.
STUCK_IMPORT = """
import sys

def hold(event, arguments):
    if event == "import" and arguments[0] == "importlib.metadata":
        wait()

sys.addaudithook(hold)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_the_imports_exits_0_without_the_lease(cluster, start_berth, tmp_path, number):
    (tmp_path / "sitecustomize.py").write_text(WAIT_FOR_FILE.format(directory=str(tmp_path)) + STUCK_IMPORT)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    berth = start_berth("--leader-elect", env={"PYTHONPATH": path}, wait=False)
    wait_for((tmp_path / "waiting").exists, "the imports to begin")
    berth.send_signal(number)
    # Without a handler the code would name the signal, and PID 1 would not hear it at all.
    assert (berth.wait(30), berth.log()) == (0, "")
    assert cluster.api.list("coordination.k8s.io/v1/Lease", fieldSelector="metadata.name=berth") == []


def test_a_plugin_is_named_while_it_blocks(cluster, start_berth, tmp_path):
    file = tmp_path / "stuck.py"
    file.write_text(WAIT_FOR_FILE.format(directory=str(tmp_path)) + STUCK_PLUGIN)
    profile = {"plugins": {"filter": {"enabled": [{"name": "Stuck"}]}}}
    berth = start_berth(f"--plugin={file}", *write_config(tmp_path, profiles=[profile]))
    cluster.create(make_node("n"), make_pod("p"))
    (record,) = wait_for(lambda: [record for record in records(berth) if "plugin" in record], "the log line")
    assert (record["event"], record["plugin"]) == ("a plugin is blocking the scheduler", "Stuck")
    assert cluster.node_of("p") is None

    (tmp_path / "go").touch()
    assert cluster.wait_bound("p") == "n"
    short = metric(berth, "berth_loop_lag_seconds_bucket", le="0.5")
    assert metric(berth, "berth_loop_lag_seconds_count") > short
