"""The flags, the configuration file and the exit codes of `berth run`."""

import json
import signal
import socket
import time

import pytest

from tests.support import make_node, make_pod, wait_for, wait_logged

HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


@pytest.fixture
def config(tmp_path):
    def write(**fields):
        (tmp_path / "config.json").write_text(json.dumps(HEADER | fields))
        return f"--config={tmp_path / 'config.json'}"

    return write


def refusal(berth, code=2):
    assert berth.wait(60) == code
    assert "Traceback" not in berth.log()
    return berth.log()


def test_a_bad_configuration_exits_2_with_its_path_and_the_nearest_name(start_berth, config):
    profile = {"plugins": {"score": {"enabled": [{"name": "NodeAfinity"}]}}}
    message = refusal(start_berth(config(profiles=[profile]), wait=False))
    assert "config.json: profiles[0].plugins.score.enabled[0].name: " in message
    assert "NodeAffinity" in message


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--kubeconfig=missing", "kubeconfig missing: no such file"),
        ("--context=prod", "no context is named 'prod'; it has sandbox"),
        ("--bind-address=127.0..1", "must be an IP address or a host name"),
        ("--port=70000", "must be a number from 0 to 65535"),
    ],
)
def test_a_bad_flag_exits_2(start_berth, argument, message):
    assert message in refusal(start_berth(argument, wait=False))


@pytest.mark.parametrize(
    ("text", "message"),
    [("[1]", "does not have the form of a kubeconfig"), ("users: [{token: top-secret", "is not valid YAML")],
)
def test_a_broken_kubeconfig_is_named_and_not_quoted(start_berth, tmp_path, text, message):
    (tmp_path / "broken").write_text(text)
    log = refusal(start_berth(kubeconfig=tmp_path / "broken", wait=False))
    assert f"kubeconfig {tmp_path / 'broken'}: " in log
    assert message in log
    assert "top-secret" not in log


def test_a_taken_port_is_named(start_berth):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot serve on 127.0.0.1:{port}" in refusal(start_berth(f"--port={port}", wait=False), 1)


def test_each_profile_decides_for_its_own_pods(cluster, start_berth, config):
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    profiles = [{"schedulerName": "roomy"}, {"schedulerName": "packed", "pluginConfig": [packing]}]
    cluster.create(make_node("busy"), make_node("idle"), make_pod("load", node="busy", cpu=2, memory="8Gi"))
    start_berth(config(profiles=profiles, parallelism=4, percentageOfNodesToScore=5))
    cluster.create(*(make_pod(name, schedulerName=name) for name in ("berth", "roomy", "packed")))
    assert (cluster.wait_bound("roomy"), cluster.wait_bound("packed")) == ("idle", "busy")
    assert wait_for(lambda: cluster.events("packed"))[0]["reportingController"] == "packed"
    assert cluster.condition("berth") is None


def test_qps_limits_binds(cluster, start_berth, config):
    start_berth(config(clientConnection={"qps": 10, "burst": 2}))
    cluster.create(make_node("n1"))
    started = time.monotonic()
    cluster.api.create_all(make_pod(f"p{i}") for i in range(22))
    wait_for(lambda: all("nodeName" in pod["spec"] for pod in cluster.api.list("Pod")), "the bindings")
    # A lower bound, which a slow machine cannot break.
    assert time.monotonic() - started >= (22 - 2) / 10


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_in_mid_work_exits_0_with_every_bind_reported(cluster, berth, number):
    cluster.api.create_all(make_pod(f"p{i}") for i in range(60))
    cluster.create(make_node("n1"))
    wait_logged(berth, '"bound"')
    berth.send_signal(number)
    assert berth.wait(30) == 0
    bound = {pod["metadata"]["name"] for pod in cluster.api.list("Pod", fieldSelector="spec.nodeName=n1")}
    events = cluster.api.list("events.k8s.io/v1/Event", fieldSelector="reason=Scheduled")
    assert {event["regarding"]["name"] for event in events} == bound
    assert "Traceback" not in berth.log()
