"""A plugin from a package of its own, installed by pip, changes where a real pod goes."""

import subprocess
import sys

from tests.support import make_node, make_pod, wait_for

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "acme-placement"
version = "1.0"

[project.entry-points."berth.plugins"]
acme = "acme_placement"
"""
CODE = """
import sys
from scheduler import node_score

@node_score("PreferGreen")
def prefer_green(pod, node):
    if pod.name == "cursed":
        sys.exit("no such luck")
    return 100 if node.labels.get("power") == "green" else 0
"""
CONFIG = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
  - schedulerName: green
    plugins: {score: {enabled: [{name: PreferGreen, weight: 5}]}}
"""


def test_an_installed_plugin_changes_a_placement_and_its_fault_costs_one_pod(cluster, start_berth, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    (source / "acme_placement").mkdir(parents=True)
    (source / "pyproject.toml").write_text(PROJECT)
    (source / "acme_placement" / "__init__.py").write_text(CODE)
    (tmp_path / "config.yaml").write_text(CONFIG)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check", "--quiet"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True)
    cluster.create(make_node("roomy", cpu=32), make_node("green", cpu=2, labels={"power": "green"}))
    start_berth("--config", tmp_path / "config.yaml", env={"PYTHONPATH": str(site)})

    cluster.create(make_pod("cursed", schedulerName="green"))
    (event, *_) = wait_for(lambda: cluster.events("cursed"))
    assert (
        event["note"] == 'running Score plugin "PreferGreen": SystemExit: no such luck (__init__.py, line 8)'
    )
    cluster.create(make_pod("usual", cpu=1), make_pod("changed", cpu=1, schedulerName="green"))
    assert (cluster.wait_bound("usual"), cluster.wait_bound("changed")) == ("roomy", "green")

    (site / "acme_placement" / "__init__.py").write_text("import absent_module")
    command = [sys.executable, "-m", "scheduler", "run", "--kubeconfig", tmp_path / "none"]
    broken = subprocess.run(command, env={"PYTHONPATH": str(site)}, capture_output=True, text=True)
    assert broken.returncode == 2
    assert broken.stderr.startswith("berth: entry point acme of package acme-placement: ModuleNotFoundError")
