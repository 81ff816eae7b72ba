"""`berth run` with extenders on loopback, good and bad. Each manages a resource of its own name."""

import base64
import socket
import ssl
import threading
from contextlib import ExitStack

import pytest
import trustme

from tests.support import make_node, make_pod, wait_for, wait_logged
from tests.support.configs import write_config
from tests.support.extender import Extender, allow, binder


def only_b(request):
    return allow(request, "b")


def needing(name):
    return make_pod(name, requests={f"example.com/{name}": 1})


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Extender(**options))


@pytest.fixture
def start(cluster, start_berth, tmp_path):
    def start(**specs):
        cluster.create(make_node("a", cpu=64), make_node("b", cpu=1))
        extenders = [
            spec | {"managedResources": [{"name": f"example.com/{name}", "ignoredByScheduler": True}]}
            for name, spec in specs.items()
        ]
        return start_berth(*write_config(tmp_path, extenders=extenders))

    return start


NONSENSE = {
    "status": (503, "answered HTTP 503"),
    "html": (b"<html>", "the reply is not JSON"),
    "empty": (b"", "the reply is not JSON"),
    "binary": (b'{"Error": "\xff"}', "the reply is not JSON"),
    "list": ([1], "the reply makes no sense"),
    "nested": ({"NodeNames": [["a"]]}, "the reply makes no sense"),
    "stranger": ({"NodeNames": ["z"]}, "node 'z', which was not offered"),
    "error": ({"error": "out of licences"}, "/ext/filter: out of licences"),
}


def test_a_bad_extender_fails_only_its_own_pods(cluster, serve, start):
    release = threading.Event()
    slow = serve(filter=lambda request: release.wait(60) and only_b(request))
    specs = {
        name: serve(filter=lambda _, reply=reply: reply).spec(nodeCacheCapable=True)
        for name, (reply, _) in NONSENSE.items()
    }
    with socket.socket() as closed:  # bound and not listening, so it refuses connections
        closed.bind(("127.0.0.1", 0))
        dead = {"urlPrefix": f"http://user:secret@127.0.0.1:{closed.getsockname()[1]}", "filterVerb": "f"}
        berth = start(
            **specs,
            slow=slow.spec(httpTimeout="1m"),
            late=slow.spec(httpTimeout="200ms"),
            dead=dead,
            optional=dead | {"ignorable": True},
            scorer=serve(prioritize=lambda _: {"not": "a list"}).spec(),
        )
        cluster.create(
            *map(needing, ["slow", "late", "dead", "optional", "scorer", *NONSENSE]), make_pod("plain")
        )
        assert [cluster.wait_bound(name) for name in ("plain", "optional", "scorer")] == ["a"] * 3
        problems = {name: message for name, (_, message) in NONSENSE.items()}
        for name, message in (problems | {"late": "no answer within 0.2s", "dead": "cannot connect"}).items():
            assert message in cluster.wait_pending(name)
            assert cluster.condition(name)["reason"] == "SchedulerError"
        assert cluster.condition("slow") is None
        release.set()
        assert [cluster.wait_bound(name) for name in ("slow", "late")] == ["b", "b"]
        assert "plain" not in {body["Pod"]["metadata"]["name"] for body in slow.bodies("filter")}
        assert "secret" not in berth.log() + cluster.wait_pending("dead")
        berth.kill()


def test_tls(cluster, serve, start, tmp_path):
    root = trustme.CA()
    # Berth is given only this intermediate to trust.
    authority = root.create_child_ca()
    client = authority.issue_cert("berth")
    contexts = {mode: ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) for mode in (ssl.CERT_NONE, ssl.CERT_REQUIRED)}
    for mode, context in contexts.items():
        authority.issue_cert("extender.example").configure_cert(context)
        authority.configure_trust(context)
        root.configure_trust(context)
        context.verify_mode = mode
    plain, mutual = (serve(tls=context, filter=only_b) for context in contexts.values())
    pems = {"ca": authority.cert_pem, "cert": client.cert_chain_pems[0], "key": client.private_key_pem}
    for name, pem in pems.items():
        pem.write_to_path(tmp_path / name)
    named = {"serverName": "extender.example"}
    files = named | {f"{name}File": str(tmp_path / name) for name in pems}
    data = named | {f"{name}Data": base64.b64encode(pem.bytes()).decode() for name, pem in pems.items()}
    good = {
        "files": mutual.spec(tlsConfig=files),
        "data": mutual.spec(tlsConfig=data),
        "insecure": plain.spec(tlsConfig={"insecure": True}),
        "no-ca": plain.spec(enableHTTPS=True),
    }
    bad = {
        "untrusted": plain.spec(tlsConfig=named),
        "misnamed": plain.spec(tlsConfig={"caFile": files["caFile"]}),
        "anonymous": mutual.spec(tlsConfig=named | {"caFile": files["caFile"]}),
    }
    stranger = trustme.CA().issue_cert("berth")
    rotated = tmp_path / "rotated"
    stranger.private_key_and_cert_chain_pem.write_to_path(rotated)
    bad["rotated"] = mutual.spec(tlsConfig=files | {"certFile": str(rotated), "keyFile": str(rotated)})
    berth = start(**good, **bad)
    cluster.create(*map(needing, good | bad))
    assert [cluster.wait_bound(name) for name in good] == ["b"] * 4
    assert "certificate verify failed" in cluster.wait_pending("untrusted")
    assert "mismatch" in cluster.wait_pending("misnamed")
    assert "the connection failed" in cluster.wait_pending("anonymous")

    assert "the connection failed" in cluster.wait_pending("rotated")
    (tmp_path / "key").write_text("half written")
    client.private_key_and_cert_chain_pem.write_to_path(rotated)
    wait_logged(berth, "cannot reload an extender's tlsConfig")
    cluster.create(make_pod("later", requests={"example.com/files": 1}))
    assert [cluster.wait_bound(name) for name in ("later", "rotated")] == ["b", "b"]


def test_an_extender_binds_its_own_pods_and_is_not_taken_at_its_word(cluster, serve, start):
    replies = [{"Error": "device busy"}, {}]
    bind = binder(cluster.api)
    extender = serve(bind=lambda request: replies.pop(0) if replies else bind(request))
    start(device=extender.spec(httpTimeout="1s"))
    cluster.create(needing("device"), make_pod("plain"))
    cluster.wait_event("device", "/ext/bind: device busy")
    assert cluster.wait_bound("device") == cluster.wait_bound("plain") == "a"
    assert [body["PodName"] for body in extender.bodies("bind")] == ["device"] * 3
    wait_for(lambda: "Scheduled" in {event["reason"] for event in cluster.events("device")}, "the Event")
