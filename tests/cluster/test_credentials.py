"""Every way of signing in, and what Berth says when one fails."""

import json
import os
import socket
import sys

import pytest

from tests.support import make_node, make_pod, wait_for, wait_logged
from tests.support.scraping import fetch

# Prints the token in a file as an ExecCredential that expires at once, and notes each token that it gave.
PLUGIN = """
import datetime, json, pathlib, sys
file = pathlib.Path(sys.argv[1])
token = file.read_text()
file.with_suffix(".given").write_text(token)
now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
status = {"token": token, "expirationTimestamp": now}
version = "client.authentication.k8s.io/v1"
print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
"""


def exec_user(*arguments, command=sys.executable):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never"}
    return {"exec": plugin | {"command": command, "args": list(map(str, arguments))}}


def account(cluster, name, role="cluster-admin"):
    """A token of a new service account."""
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    cluster.kubectl(
        "create", "clusterrolebinding", name, f"--clusterrole={role}", f"--serviceaccount=default:{name}"
    )
    return cluster.kubectl("create", "token", name).strip()


def assert_schedules(cluster):
    cluster.create(make_node("n1"), make_pod("a"))
    assert cluster.wait_bound("a") == "n1"


def obstacles(berth, text):
    """What /readyz says, once that includes the text."""
    wait_for(lambda: text in fetch(berth, "/readyz")[1], f"/readyz to say {text!r}")
    status, found = fetch(berth, "/readyz")
    assert status == 503
    return found


def test_kubeconfig_variable_merges_files_and_context_chooses(cluster, start_berth, tmp_path):
    first = cluster.plane.write_kubeconfig(token="wrong")
    second = {
        "users": [{"name": "admin", "user": {"token": cluster.plane.credentials.token}}],
        "contexts": [{"name": "chosen", "context": {"cluster": "sandbox", "user": "admin"}}],
    }
    (tmp_path / "second").write_text(json.dumps(second))
    env = {"KUBECONFIG": f"{first}{os.pathsep}{tmp_path / 'second'}"}
    berth = start_berth("--kubeconfig=", "--context=chosen", env=env)
    assert_schedules(cluster)
    assert cluster.plane.credentials.token not in berth.log()


def test_a_client_certificate(cluster, start_berth):
    cert, key = cluster.plane.credentials.issue("berth", "system:masters")
    user = {"client-certificate": str(cert), "client-key": str(key)}
    berth = start_berth(kubeconfig=cluster.plane.write_kubeconfig(user=user))
    assert_schedules(cluster)
    assert key.read_text().splitlines()[1] not in berth.log()


def test_a_token_file_and_an_exec_plugin_are_read_again(cluster, start_berth, tmp_path):
    old, new = account(cluster, "old"), account(cluster, "new")
    file = tmp_path / "token"
    file.write_text(old)
    users = {"file": {"tokenFile": str(file)}, "exec": exec_user("-c", PLUGIN, file)}
    berths = [
        start_berth("--scheduler-name", name, kubeconfig=cluster.plane.write_kubeconfig(user=user))
        for name, user in users.items()
    ]
    cluster.create(make_node("n1"), *(make_pod(f"{name}-before", schedulerName=name) for name in users))
    assert [cluster.wait_bound(f"{name}-before") for name in users] == ["n1", "n1"]

    (tmp_path / "next").write_text(new)
    (tmp_path / "next").rename(file)
    wait_for(lambda: file.with_suffix(".given").read_text() == new, "the plugin to be run again")
    # The old token still signs in, so no 401 prompts the change.
    cluster.kubectl("delete", "clusterrolebinding", "old")
    cluster.create(*(make_pod(f"{name}-after", schedulerName=name) for name in users))
    assert [cluster.wait_bound(f"{name}-after") for name in users] == ["n1", "n1"]
    for berth in berths:
        assert old not in berth.log()
        assert new not in berth.log()


def test_a_rejected_token_is_named_and_its_replacement_picked_up(cluster, start_berth, tmp_path):
    file = tmp_path / "token"
    file.write_text("stale-secret\n")
    berth = start_berth(kubeconfig=cluster.plane.write_kubeconfig(user={"tokenFile": str(file)}), wait=False)
    obstacles(berth, f"the API server at {cluster.plane.server} rejects our credentials")
    file.write_text(cluster.plane.credentials.token + "\n")
    assert_schedules(cluster)
    assert "stale-secret" not in berth.log()


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (exec_user("-c", "import sys; print('top' + '-secret'); sys.exit('please log in')"), "please log in"),
        (exec_user(command="berth-no-such-plugin"), "'berth-no-such-plugin' gave no credentials"),
        ({"tokenFile": "missing-token"}, "missing-token"),
    ],
)
def test_credentials_that_cannot_be_had_exit_2(cluster, start_berth, user, message):
    berth = start_berth(kubeconfig=cluster.plane.write_kubeconfig(user=user), wait=False)
    assert berth.wait(60) == 2
    assert message in berth.log()
    assert "top-secret" not in berth.log()
    assert "Traceback" not in berth.log()


def test_an_unreachable_server_is_named_without_its_password(cluster, start_berth):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        kubeconfig = cluster.plane.write_kubeconfig(server=f"https://me:top-secret@{address}")
        berth = start_berth(kubeconfig=kubeconfig, wait=False)
        message = f"cannot reach the API server at https://{address}: Connection refused"
        obstacles(berth, message)
        assert fetch(berth, "/livez") == (200, "ok")
        assert berth.stop() == 0
    assert berth.log().count(message) == 1
    assert "top-secret" not in berth.log()


def test_a_missing_permission_is_named_until_it_is_granted(cluster, start_berth):
    cluster.kubectl("create", "clusterrole", "reader", "--verb=get,list,watch", "--resource=*.*")
    token = account(cluster, "limited", "reader")
    berth = start_berth(kubeconfig=cluster.plane.write_kubeconfig(token=token), wait=False)
    assert "list pods" not in obstacles(berth, "missing permission: create pods/binding")
    wait_logged(berth, "missing permission: patch pods/status")
    cluster.kubectl(
        "create",
        "clusterrolebinding",
        "all",
        "--clusterrole=cluster-admin",
        "--serviceaccount=default:limited",
    )
    assert_schedules(cluster)
