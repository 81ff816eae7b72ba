"""What `berth ui` serves, and what it asks of the cluster."""

import http.client
import json
import signal
import socket
import stat
import subprocess
import sys
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from yarl import URL

from scheduler.cli import main
from scheduler.sandbox.processes import ProcessGroup
from tests.support import make_node, make_pod, wait_for
from tests.ui.serving import FIXED_TOKEN, start_ui, start_ui_with_recorded_browser, write_token_file


def send_request(ui, path, method="GET", **headers):
    """With the printed token, unless `Authorization` is given. None omits a header."""
    headers = {"Authorization": f"Bearer {ui.token}"} | headers
    headers = {name.replace("_", "-"): value for name, value in headers.items() if value is not None}
    connection = http.client.HTTPConnection("127.0.0.1", URL(ui.url).port, timeout=30)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def get_overview(ui):
    return json.loads(send_request(ui, "/api/picture")[1])


def get_pending_workloads(ui):
    status = get_overview(ui)["status"]
    return status and {each["name"]: each["cause"] for each in status["waiting"]}


@pytest.fixture
def start():
    with closing(ProcessGroup()) as group:
        yield group.start


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "cluster.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [make_node("n")]}))
    return str(path)


def test_only_reads_by_loopbacks_names_are_answered(start, saved):
    ui = start_ui(start, "-f", saved)
    port = URL(ui.url).port
    for host in (f"localhost:{port}", "127.0.0.1:9999", "LOCALHOST"):
        assert send_request(ui, "/", Host=host)[0] == 200
    for host in (f"example.com:{port}", "localhost.example.com", f"localhost:{port}@example.com", ""):
        assert {send_request(ui, path, Host=host)[0] for path in ("/", "/api/picture")} == {403}
    assert send_request(ui, "/api/picture", Sec_Fetch_Site="cross-site")[0] == 403
    assert {send_request(ui, "/api/picture", method)[0] for method in ("POST", "PUT", "DELETE")} == {405}
    assert {
        send_request(ui, path)[0] for path in ("/../server.py", "/..%2Fserver.py", "/api/node?name=x")
    } == {404}
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port), timeout=5)


def test_a_user_without_the_token_gets_no_data(start, tmp_path):
    objects = [make_node("secret-node"), make_pod("secret-pod", node="secret-node")]
    (tmp_path / "secret.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    ui = start_ui(start, "-f", tmp_path / "secret.json")
    wait_for(lambda: get_overview(ui)["status"], "the first picture")
    paths = ("picture?", "node?name=secret-node", "pod?namespace=default&name=secret-pod", "search?q=secret")
    invalid_tokens = ("", ui.token[:-1], f"{ui.token}0", "0" * len(ui.token), "\xff")
    for path in (f"/api/{each}" for each in paths):
        assert b"secret" in send_request(ui, path)[1]
        responses = {send_request(ui, path, Authorization=f"Bearer {each}") for each in invalid_tokens}
        responses.add(send_request(ui, path, Authorization=None))
        # The server takes the token from nothing that a browser sends by itself or keeps in a link.
        responses.add(
            send_request(ui, f"{path}&token={ui.token}", Authorization=None, Cookie=f"token={ui.token}")
        )
        assert responses == {
            (401, b"Send the token of `berth ui` in the header `Authorization: Bearer TOKEN`.\n")
        }
        assert send_request(ui, path, "HEAD", Authorization=None)[0] == 401
    for path in ("/", "/token.js", "/%61pi/picture", "//api/picture", "/x/../api/picture", "/api%2Fpicture"):
        body = send_request(ui, path, Authorization=None)[1].decode()
        assert "secret" not in body
        assert ui.token not in body


def test_the_token_is_random_and_reaches_the_browser_in_a_private_file(start, saved, tmp_path):
    ui, browser_argument = start_ui_with_recorded_browser(start, tmp_path, "-f", saved)
    assert len(ui.token) == 48
    assert ui.token != start_ui(start, "-f", saved).token
    assert ui.token not in browser_argument
    redirect_file = Path.from_uri(browser_argument)
    assert stat.S_IMODE(redirect_file.stat().st_mode) == 0o600
    assert ui.url in redirect_file.read_text()
    ui.send_signal(signal.SIGTERM)
    wait_for(lambda: ui.exit_code is not None, "berth ui to exit")
    assert (ui.exit_code, redirect_file.exists()) == (0, False)


def test_a_fixed_token_is_accepted_and_not_printed(start, saved, tmp_path):
    ui = start_ui(start, "-f", saved, "--token-file", write_token_file(tmp_path))
    assert send_request(ui, "/api/picture", Authorization=f"Bearer {FIXED_TOKEN}")[0] == 200
    assert send_request(ui, "/api/picture")[0] == 401
    assert FIXED_TOKEN not in ui.log()


@pytest.mark.parametrize(
    ("text", "mode", "problem"),
    [
        (None, 0, "cannot be read: No such file or directory"),
        (FIXED_TOKEN, 0o604, "is readable by other users"),
        (FIXED_TOKEN, 0o640, "is readable by other users"),
        ("", 0o600, "must contain one token of 16 to 256"),
        ("short", 0o600, "must contain one token of 16 to 256"),
        (f"{FIXED_TOKEN}\n{FIXED_TOKEN}", 0o600, "must contain one token of 16 to 256"),
    ],
)
def test_an_unusable_token_file_is_refused(saved, tmp_path, capsys, monkeypatch, text, mode, problem):
    monkeypatch.setattr("scheduler.telemetry.logs.configure", lambda *_: nullcontext())
    path = tmp_path / "absent" if text is None else write_token_file(tmp_path, text, mode)
    assert main(["ui", "--no-browser", "--port=0", "-f", saved, f"--token-file={path}"]) == 2
    assert capsys.readouterr().err.startswith(f"berth ui: --token-file: {path} {problem}")


def test_a_port_that_is_taken_is_named(saved):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = [sys.executable, "-m", "scheduler", "ui", "--no-browser", f"--port={port}", "-f", saved]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith(f"berth ui: --port: cannot listen on 127.0.0.1:{port}")


def test_it_follows_a_cluster_for_a_user_who_may_only_read_pods_and_nodes(cluster, start):
    cluster.kubectl("create", "serviceaccount", "viewer")
    cluster.kubectl("create", "clusterrole", "viewer", "--verb=list,watch", "--resource=pods,nodes")
    cluster.kubectl(
        "create", "clusterrolebinding", "viewer", "--clusterrole=viewer", "--serviceaccount=default:viewer"
    )
    kubeconfig = cluster.plane.write_kubeconfig(token=cluster.kubectl("create", "token", "viewer").strip())
    cluster.create(make_node("n", cpu=4), make_pod("first", cpu=3, node="n"), make_pod("second", cpu=3))
    ui = start_ui(start, "--kubeconfig", kubeconfig)
    wait_for(lambda: get_pending_workloads(ui) == {"second": "noRoom"}, "the first picture")
    assert any("could not be watched" in note for note in get_overview(ui)["status"]["notes"])

    cluster.kubectl("delete", "pod", "first", "--force")
    wait_for(lambda: get_pending_workloads(ui) == {"second": "fits"}, "the freed room")
    cluster.kubectl("delete", "pod", "second", "--force")
    cluster.create(make_pod("second", cpu=9))
    wait_for(lambda: get_pending_workloads(ui) == {"second": "noNode"}, "its namesake")
    assert json.loads(send_request(ui, "/api/pod?namespace=default&name=second")[1])["remedies"]

    command = [sys.executable, "-m", "scheduler", "status", "--kubeconfig", kubeconfig, "-o", "json"]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert printed["pools"] == get_overview(ui)["status"]["pools"]
    assert [each["cause"] for each in printed["waiting"]] == ["noNode"]
