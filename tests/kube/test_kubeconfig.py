"""What a kubeconfig may hold, and what is said of a bad one. Nothing here connects."""

import json
import os
import sys

import pytest
import trustme
from kubernetes.config import incluster_config

from scheduler.kube.credentials import Source, load
from scheduler.kube.errors import CredentialsError

SERVER = "https://api.example:6443"


@pytest.fixture
def read(tmp_path, monkeypatch):
    for name in ("https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    def credentials(cluster, user=None):
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": SERVER} | cluster}],
            "users": [{"name": "u", "user": user or {"token": "t"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return load(Source(str(tmp_path / "config"), None))

    return credentials


@pytest.mark.parametrize("server", ["https://[::1]:6443", "http://127.0.0.1", "https://api.example./prefix"])
def test_good_servers(read, server):
    assert read({"server": server}).server == server


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ({"server": "api.example:6443"}, "is not an http or https URL"),
        ({"server": "https://api..example"}, "server 'https://api..example' is not"),
        ({"server": f"https://{'a' * 64}.example"}, "is not an http or https URL"),
        ({"server": "https://api.example:port"}, "is not an http or https URL"),
        ({"server": "https://api.example:70000"}, "is not an http or https URL"),
        ({"tls-server-name": "api..example"}, "tls-server-name 'api..example' is not a host name"),
        ({"proxy-url": "http://me:top-secret@proxy..example"}, "proxy-url is not an http or https URL"),
        ({"proxy-url": "socks5://proxy.example:1080"}, "proxy-url is not an http or https URL"),
    ],
)
def test_a_bad_address_is_named(read, cluster, message):
    with pytest.raises(CredentialsError, match=r"^kubeconfig ") as caught:
        read(cluster)
    assert message in str(caught.value)
    assert "top-secret" not in str(caught.value)


def test_a_proxy_in_the_environment_needs_no_scheme(read, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    assert read({}).proxy == "http://proxy.example:3128"
    assert read({"server": "https://127.0.0.1"}).proxy is None


@pytest.mark.parametrize(
    ("no_proxy", "server", "direct"),
    [
        ("api.example", SERVER, True),
        ("other, EXAMPLE", SERVER, True),
        (".example", SERVER, True),
        ("*.example", SERVER, True),
        ("*.example:6443", SERVER, True),
        ("api.example:6443", SERVER, True),
        ("api.example:443", "https://api.example", True),
        ("other,*", SERVER, True),
        ("192.0.2.0/24", "https://192.0.2.1:6443", True),
        ("192.0.2.1:6443", "https://192.0.2.1:6443", True),
        ("2001:db8::1", "https://[2001:db8::1]", True),
        ("[2001:db8::1]:6443", "https://[2001:db8::1]:6443", True),
        ("api.example:443", SERVER, False),
        ("pi.example,*.other,", SERVER, False),
        ("192.0.2.0/24", "https://198.51.100.1", False),
        ("192.0.2.1:443", "https://192.0.2.1:6443", False),
    ],
)
def test_no_proxy(read, monkeypatch, no_proxy, server, direct):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.example")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert read({"server": server}).proxy == (None if direct else "http://proxy.example")


def printing(output, **fields):
    return {"exec": {"apiVersion": "v", "command": "echo", "args": [json.dumps(output)], **fields}}


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"as-groups": ["g"]}, "context 'c': `as` must name a user"),
        ({"as-uid": "1"}, "`as` must name a user"),
        ({"as": " "}, "`as` must name a user"),
        ({"as": "a\nb"}, "cannot impersonate 'a\\nb'"),
        ({"as": "a", "as-groups": "g"}, "Expected `array`, got `str` - at `$.users[0].user.as-groups`"),
        ({"token": "top-secret\nmore"}, "cannot go in a header"),
        ({"tokenFile": os.devnull}, f"tokenFile {os.devnull}: is empty"),
        ({"client-key-data": "top-secret!"}, "at `$.users[0].user.client-key-data`"),
        ({"client-certificate-data": "bm8="}, "the client certificate given inline and its key are not"),
        ({"client-certificate": "absent.crt"}, "absent.crt"),
        ({"auth-provider": {"name": "azure"}}, "the auth-provider 'azure' gave no credentials"),
        ({"exec": {"command": "echo"}}, "needs both a command and an apiVersion"),
        (printing("", command="berth-absent", installHint="Install\nit."), "directory. Install it."),
        (printing("", command=sys.executable, args=["-c", "exit(3)"]), "exited with code 3"),
        (printing("", interactiveMode="never"), "interactiveMode 'never' is not"),
        (printing("top-secret"), "its output is not an ExecCredential"),
        (printing({"apiVersion": "w", "status": {"token": "top-secret"}}), "answered in 'w', not in 'v'"),
        (printing({"apiVersion": "v", "status": {}}), "has no token"),
        (printing({"apiVersion": "v", "status": {"clientKeyData": "top-secret"}}), "needs both"),
    ],
)
def test_a_bad_user_is_named(read, user, message):
    with pytest.raises(CredentialsError, match=r"^kubeconfig ") as caught:
        read({}, user)
    assert message in str(caught.value)
    assert "top-secret" not in str(caught.value)


def test_an_empty_ca_file_does_not_mean_the_systems_cas(read):
    with pytest.raises(CredentialsError, match=f"{os.devnull} is empty"):
        read({"certificate-authority": os.devnull})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: b\ntoken: top-secret: x", "second: line 2 is not valid YAML"),
        ("[]", "second: does not have the form of a kubeconfig"),
        ("users: [{name: u}, {name: u}]", "second: two users are named 'u'"),
        ("contexts: [{name: c}]", "no current-context is set, and no --context; it has c"),
        ("current-context: c", "no context is named 'c'; it has none"),
        ("{current-context: c, contexts: [{name: c, context: {cluster: k}}]}", "no cluster is named 'k'"),
    ],
)
def test_a_bad_file_in_a_list_is_named(tmp_path, text, message):
    (tmp_path / "second").write_text(text)
    with pytest.raises(CredentialsError) as caught:
        load(Source(f"{os.devnull}{os.pathsep}{tmp_path / 'second'}"))
    assert message in str(caught.value)
    assert "top-secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("user", "authorization"),
    [
        ({"username": "a", "password": "b"}, "Basic YTpi"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "a.e30.c"}}}, "Bearer a.e30.c"),
    ],
)
def test_older_ways_to_sign_in(read, user, authorization):
    assert read({}, user).headers == (("Authorization", authorization),)


def test_a_service_accounts_token_and_ca_are_followed(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    (tmp_path / "namespace").write_text("ours\n")
    (tmp_path / "token").write_text("old")
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.crt")
    first = load(Source())
    assert (first.server, first.namespace, first.in_cluster) == ("https://127.0.0.1:6443", "ours", True)

    (tmp_path / "token").write_text("new")
    second = first.refreshed()
    assert second.headers == (("Authorization", "Bearer new"),)
    assert second.tls is first.tls

    (tmp_path / "ca.crt").write_bytes("# Főtanúsítvány\n".encode() + trustme.CA().cert_pem.bytes())
    assert second.refreshed().tls.get_ca_certs() != first.tls.get_ca_certs()
