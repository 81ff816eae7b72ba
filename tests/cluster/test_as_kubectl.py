"""Given the same kubeconfig, Berth and the real kubectl are the same user to the API server."""

import asyncio
import base64
import json
import os
import pty
import subprocess
import sys
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime, timedelta

import pytest
import trustme
import yaml
from structlog.testing import capture_logs

from scheduler.controller.operator import Operator
from scheduler.kube.client import Client
from scheduler.kube.credentials import Source, load
from scheduler.kube.errors import CredentialsError
from scheduler.kube.writer import Writer
from scheduler.model.kind import Resource
from scheduler.sandbox.control_plane import ControlPlane

VERSION = "client.authentication.k8s.io/v1"
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
# Prompts, notes what it was told and typed, and prints the file `reply` beside it.
PLUGIN = """#!/bin/sh
cd "$(dirname "$0")"
echo "$GREETING, please sign in" >&2
echo "$KUBERNETES_EXEC_INFO" > told
if [ -t 0 ]; then read -r code; fi
echo "$code" > typed
cat reply
"""


def kubeconfig(plane, path, user, cluster=None, *, name="c", **fields):
    cluster = {"server": plane.server, "certificate-authority": str(plane.credentials.ca_file)} | (
        cluster or {}
    )
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config | fields))
    return path


def certificate(plane, name):
    return dict(
        zip(("client-certificate", "client-key"), map(str, plane.credentials.issue(name)), strict=True)
    )


def plugin(directory, status, **fields):
    (directory / "plugin").write_text(PLUGIN)
    (directory / "plugin").chmod(0o755)
    (directory / "reply").write_text(
        json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})
    )
    return {"exec": {"apiVersion": VERSION, "command": "./plugin", "interactiveMode": "Never", **fields}}


def issued(plane, name, **fields):
    cert, key = plane.credentials.issue(name)
    return {"clientCertificateData": cert.read_text(), "clientKeyData": key.read_text(), **fields}


def run(command, paths, stdin=subprocess.DEVNULL):
    env = os.environ | {"KUBECONFIG": str(paths)}
    return subprocess.run(command, env=env, stdin=stdin, capture_output=True, text=True, check=False)


def whoami(plane):
    return [
        plane.program("kubectl"),
        f"--cache-dir={plane.directory / 'kubectl'}",
        "auth",
        "whoami",
        "-ojson",
    ]


def user_in(review):
    return json.loads(review)["status"]["userInfo"]


@asynccontextmanager
async def connect(paths):
    source = Source(str(paths))
    client = Client(source, load(source))
    try:
        yield client
    finally:
        await client.close()


def agreed_user(plane, *files):
    """Who kubectl is, and Berth too through both of its ways to send a request."""
    paths = os.pathsep.join(map(str, files))

    async def ask():
        async with connect(paths) as client:
            with closing(Writer(client, lambda: 30)) as writer:
                return [await send("POST", REVIEWS, REVIEW) for send in (client.request, writer.send)]

    done = run(whoami(plane), paths)
    assert done.returncode == 0, done.stderr
    expected = user_in(done.stdout)
    assert [user_in(review) for review in asyncio.run(ask())] == [expected] * 2
    return expected


@pytest.fixture
def plane(shared_cluster):
    return shared_cluster.plane


def test_the_first_file_wins(plane, tmp_path):
    staging = kubeconfig(plane, tmp_path / "staging", certificate(plane, "staging"), name="staging")
    prod = kubeconfig(plane, tmp_path / "prod", certificate(plane, "prod"), name="prod")
    assert agreed_user(plane, staging, prod)["username"] == "staging"
    assert agreed_user(plane, prod, staging)["username"] == "prod"

    # An entry wins whole: nothing of the later one is added to it.
    user = certificate(plane, "twin") | {"as": "somebody"}
    twin = kubeconfig(plane, tmp_path / "twin", user, {"tls-server-name": "wrong"}, name="staging")
    assert agreed_user(plane, staging, twin)["username"] == "staging"

    (tmp_path / "empty").touch()
    (tmp_path / "blank").write_text('current-context: ""\nclusters: null\nusers:\n')
    nothing = [tmp_path / "empty", "", tmp_path / "absent", tmp_path / "blank"]
    assert agreed_user(plane, *nothing, prod, staging, *nothing)["username"] == "prod"


def test_a_tilde_in_a_list_is_not_expanded(plane, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    kubeconfig(plane, tmp_path / "prod", certificate(plane, "prod"), name="prod")
    staging = kubeconfig(plane, tmp_path / "staging", certificate(plane, "staging"), name="staging")
    assert agreed_user(plane, "~/prod", staging)["username"] == "staging"
    assert load(Source("~/prod")).context == "prod"


def test_the_flag_can_name_a_file_with_colons(plane, tmp_path):
    file = kubeconfig(plane, tmp_path / "arn:aws:eks", {"token": plane.credentials.token})
    for command in (whoami(plane), [sys.executable, "-m", "scheduler", "snapshot"]):
        assert run([*command, f"--kubeconfig={file}"], os.devnull).returncode == 0


def test_wrapped_base64_tabs_and_a_second_document(plane, tmp_path):
    wrapped = base64.encodebytes(plane.credentials.ca_file.read_bytes()).decode()
    cluster = {"certificate-authority": None, "certificate-authority-data": wrapped}
    file = kubeconfig(plane, tmp_path / "config", {"token": plane.credentials.token}, cluster)
    config = json.loads(file.read_text())
    for text in (json.dumps(config, indent="\t"), f"{yaml.safe_dump(config)}---\ncurrent-context: other\n"):
        file.write_text(text)
        assert agreed_user(plane, file)["username"] == "admin"


def test_a_path_is_relative_to_the_file_that_names_it(plane, tmp_path):
    first = kubeconfig(plane, tmp_path / "a" / "config", {}, {"certificate-authority": "ca"}, users=[])
    second = kubeconfig(plane, tmp_path / "b" / "config", {"tokenFile": "token"})
    (tmp_path / "a" / "ca").write_bytes(plane.credentials.ca_file.read_bytes())
    (tmp_path / "b" / "token").write_text(plane.credentials.token)
    assert agreed_user(plane, first, second)["username"] == "admin"


def test_a_ca_that_would_not_be_checked_is_refused(plane, tmp_path):
    user = {"token": plane.credentials.token}
    file = kubeconfig(plane, tmp_path / "config", user, {"insecure-skip-tls-verify": True})
    assert "insecure flag is not allowed" in run(whoami(plane), file).stderr
    with pytest.raises(CredentialsError, match="cannot be given with insecure-skip-tls-verify"):
        load(Source(str(file)))


def test_impersonation(plane, tmp_path):
    extra = {"example.com/a b%": ["x", "y"], "scopes": ["view"]}
    user = {"as": "zoë", "as-uid": "7", "as-groups": ["a", "b, c"], "as-user-extra": extra}
    file = kubeconfig(plane, tmp_path / "config", user | {"token": plane.credentials.token})
    groups = ["a", "b, c", "system:authenticated"]
    assert agreed_user(plane, file) == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}


def test_which_credential_counts(plane, tmp_path):
    token = plane.credentials.token
    (tmp_path / "token").write_text(f"{token}\n")
    signs_in = plugin(tmp_path, issued(plane, "plugin"))
    for user, name in [
        ({"token": "stale", "tokenFile": "token"}, "admin"),
        ({"token": token, "tokenFile": "absent"}, "admin"),
        (signs_in, "plugin"),
        (signs_in | {"token": token}, "admin"),
        (signs_in | certificate(plane, "file"), "file"),
    ]:
        assert agreed_user(plane, kubeconfig(plane, tmp_path / "config", user))["username"] == name


@pytest.mark.parametrize(
    ("mode", "at_terminal", "typed"),
    [("IfAvailable", True, "1234"), ("IfAvailable", False, ""), ("Never", True, ""), ("Always", False, None)],
)
def test_a_plugin_can_prompt_while_stdout_is_redirected(plane, tmp_path, mode, at_terminal, typed):
    fields = {
        "interactiveMode": mode,
        "provideClusterInfo": True,
        "env": [{"name": "GREETING", "value": "Hi"}],
    }
    user = plugin(tmp_path, {"token": plane.credentials.token}, **fields)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "us"}}
    file = kubeconfig(plane, tmp_path / "config", user, {"extensions": [extension]})

    def outcome(command):
        keyboard, terminal = pty.openpty()
        with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
            keys.write(b"1234\n")
            done = run(command, file, stdin if at_terminal else subprocess.DEVNULL)
        if typed is None:
            return done.returncode != 0 and "standard input is not a terminal" in done.stderr
        assert (done.returncode, "Hi, please sign in" in done.stderr) == (0, True), done.stderr
        assert "sign in" not in done.stdout
        assert (tmp_path / "typed").read_text().strip() == typed
        return json.loads((tmp_path / "told").read_text())

    expected = outcome(whoami(plane))
    assert expected
    assert outcome([sys.executable, "-m", "scheduler", "snapshot"]) == expected


async def until_user(client, name):
    async with asyncio.timeout(60):
        while user_in(await client.request("POST", REVIEWS, REVIEW))["username"] != name:  # noqa: ASYNC110
            await asyncio.sleep(0.1)


def test_a_plugins_certificate_is_renewed_with_no_error_to_prompt_it(plane, tmp_path):
    async def scenario():
        soon = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
        user = plugin(tmp_path, issued(plane, "old", expirationTimestamp=soon))
        async with connect(kubeconfig(plane, tmp_path / "config", user)) as client:
            await until_user(client, "old")
            plugin(tmp_path, issued(plane, "new"))
            keeping = asyncio.create_task(client.keep_credentials_fresh())
            await until_user(client, "new")
            keeping.cancel()
            return client.credentials

    renewed = asyncio.run(scenario())
    # The new one has no expiry, so the plugin is left alone.
    (tmp_path / "plugin").unlink()
    assert renewed.refreshed().tls is renewed.tls


def test_a_reload_keeps_to_the_context_that_berth_started_in(plane, tmp_path):
    def write(name, user):
        return kubeconfig(plane, tmp_path / name, certificate(plane, user), name=name)

    async def scenario():
        (tmp_path / "choice").touch()
        files = [tmp_path / "choice", write("staging", "old"), write("prod", "prod")]
        async with connect(os.pathsep.join(map(str, files))) as client:
            (tmp_path / "choice").write_text("current-context: prod")
            write("staging", "new")
            keeping = asyncio.create_task(client.keep_credentials_fresh())
            client.credentials_rejected()
            await until_user(client, "new")
            keeping.cancel()
            return client.credentials.context

    assert asyncio.run(scenario()) == "staging"


def test_a_reload_keeps_to_the_server_that_berth_started_with(plane, tmp_path):
    async def scenario():
        async with connect(kubeconfig(plane, tmp_path / "config", certificate(plane, "old"))) as client:
            kubeconfig(plane, tmp_path / "config", {"token": "theirs"}, {"server": f"{plane.server}/other"})
            keeping = asyncio.create_task(client.keep_credentials_fresh())
            client.credentials_rejected()
            with capture_logs() as logs:
                async with asyncio.timeout(30):
                    while not logs:  # noqa: ASYNC110
                        await asyncio.sleep(0.1)
            keeping.cancel()
            assert "now names another server" in logs[0]["error"]
            await until_user(client, "old")

    asyncio.run(scenario())


def test_an_intermediate_ca_a_server_name_and_impersonation_hold_for_kopf_too(tmp_path):
    intermediate = trustme.CA().create_child_ca()
    intermediate.cert_pem.write_to_path(tmp_path / "ca")
    serving = tmp_path / "serving"
    intermediate.issue_cert("api.example").private_key_and_cert_chain_pem.write_to_path(serving)

    async def seen_by_kopf(file):
        credentials = load(Source(str(file)))
        seen = asyncio.Queue()
        namespaces = Resource("v1", "Namespace", "namespaces", False)
        operator = Operator(namespaces, lambda: credentials, seen.put_nowait)
        await operator.ensure(running=True)
        try:
            return await asyncio.wait_for(seen.get(), 60)
        finally:
            await operator.ensure(running=False)

    with ControlPlane(api_server_flags=[f"--tls-sni-cert-key={serving},{serving}"]) as plane:
        # By itself this user may not list namespaces.
        plane.kubectl("create", "clusterrole", "actor", "--verb=impersonate", "--resource=users,groups")
        plane.kubectl("create", "clusterrolebinding", "actor", "--clusterrole=actor", "--user=actor")
        user = certificate(plane, "actor") | {"as": "boss", "as-groups": ["system:masters", "other"]}
        cluster = {"certificate-authority": "ca", "tls-server-name": "api.example"}
        file = kubeconfig(plane, tmp_path / "config", user, cluster)
        assert agreed_user(plane, file)["username"] == "boss"
        assert asyncio.run(seen_by_kopf(file))["kind"] == "Namespace"
