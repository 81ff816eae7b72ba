"""Scheduling by measured load, from a real Prometheus and through the API server's metrics path."""

import asyncio
import json
import ssl
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
import urllib3

from scheduler.plugins.load.providers import load_sources
from scheduler.sandbox.binaries import fetch
from scheduler.sandbox.processes import free_port
from scheduler.service.load.prometheus import Prometheus
from tests.support import make_node, make_pod, wait_for, wait_logged
from tests.support.engine import HEADER, configure
from tests.support.load import NODE_METRICS, load_profile, node_metrics, serve_node_metrics
from tests.support.scraping import metric

ROOT = Path(__file__).parents[2]
PROFILE = "berth.dev/v1alpha1/SchedulerProfile"
PLUGINS = ("LoadVariationRiskBalancing", "NodeLoadFit")
QUICK = {"intervalSeconds": 1, "maxAgeSeconds": 4, "windowSeconds": 1}
TOKEN = "sesame-4711"
LAST_SUCCESS = "berth_load_last_success_timestamp_seconds"


@contextmanager
def serving(respond, credentials=None):
    """A server on loopback. `respond` turns a request into a status, a body and perhaps headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, *headers = respond(self)
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if credentials:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(credentials.cert_file, credentials.key_file)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"{'https' if credentials else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Monitoring:
    """An exporter, the Prometheus that scrapes it, and in front a TLS proxy that wants a token."""

    def __init__(self):
        self.cpu, self.token, self.backend = {}, TOKEN, f"127.0.0.1:{free_port()}"

    def export(self, request):
        # With a time of their own, samples outlast a scrape that fails on a busy machine.
        now = time.time_ns() // 10**6
        lines = [f'instance:node_cpu:ratio{{instance="{n}"}} {cpu} {now}\n' for n, cpu in self.cpu.items()]
        lines += [f'free_memory{{instance="{node}"}} 0.9 {now}\n' for node in self.cpu]
        return 200, "".join(lines).encode()

    def forward(self, request):
        if (offered := request.headers["Authorization"]) != f"Bearer {self.token}":
            return 401, json.dumps({"error": f"who is {offered}?"}).encode()
        reply = self.ask(request.path, request.body)
        return (reply.status, reply.data) if reply else (502, b"")

    def ask(self, path, form):
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        try:
            return urllib3.request(
                "POST", f"http://{self.backend}{path}", body=form, headers=headers, retries=False
            )
        except urllib3.exceptions.HTTPError:
            return None


@pytest.fixture
def monitoring(cluster, supervise, tmp_path):
    it = Monitoring()
    with serving(it.export) as exporter, serving(it.forward, cluster.plane.credentials) as it.url:
        job = {"job_name": "nodes", "honor_labels": True, "static_configs": [{"targets": [exporter[7:]]}]}
        config = tmp_path / "prometheus.json"
        config.write_text(json.dumps({"global": {"scrape_interval": "250ms"}, "scrape_configs": [job]}))
        command = [
            fetch("prometheus", "2.34.0") / "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={tmp_path / 'data'}",
            f"--web.listen-address={it.backend}",
        ]
        it.prometheus = supervise(cluster.plane.start_process("prometheus", command))
        yield it


@pytest.fixture
def start_with(start_berth, tmp_path):
    def start(**profiles):
        specs = [{"schedulerName": name, **profile} for name, profile in profiles.items()]
        (tmp_path / "config.json").write_text(json.dumps(HEADER | {"profiles": specs}))
        return start_berth("--config", tmp_path / "config.json")

    return start


@pytest.fixture
def create_profile(cluster):
    """Returns the status, once there is one."""
    cluster.kubectl("apply", "-f", ROOT / "charts" / "berth" / "crds" / "schedulerprofiles.yaml")
    cluster.plane.wait_for_crds()

    def create(name, spec):
        header = {"apiVersion": "berth.dev/v1alpha1", "kind": "SchedulerProfile"}
        cluster.api.create(header | {"metadata": {"name": name}, "spec": spec})
        return wait_for(lambda: cluster.api.get(PROFILE, name).get("status"), f"the status of {name}")

    yield create
    cluster.kubectl("delete", "customresourcedefinitions", "--all")


def misleading_cluster(cluster):
    """By requests, "quiet" is half full and "hot" is empty."""
    cluster.create(make_node("hot", cpu=10), make_node("quiet", cpu=10))
    cluster.create(make_pod("idler", cpu=5, node="quiet", status={"phase": "Running"}))


def next_poll(berth, after):
    """When a poll has given readings since then."""
    wait_for(lambda: metric(berth, LAST_SUCCESS) > after, "a poll")
    return metric(berth, LAST_SUCCESS)


def test_with_prometheus(cluster, monitoring, start_with, tmp_path):
    monitoring.cpu = {"hot": 0.85, "quiet": 0.1, "gone": "NaN"}
    misleading_cluster(cluster)
    token_file = tmp_path / "token"
    token_file.write_text(f"{TOKEN}\n")
    provider = QUICK | {
        "type": "Prometheus",
        "address": monitoring.url,
        "tokenFile": str(token_file),
        # Not a root, as an intermediate is not.
        "caFile": str(cluster.plane.credentials.cert_file),
        "memoryQuery": "1 - free_memory # a comment",
    }
    berth = start_with(berth=load_profile(*PLUGINS, weight=10, provider=provider), plain={})
    wait_for(lambda: metric(berth, "berth_load_unmeasured_nodes", source=monitoring.url) == 0, "readings")
    assert metric(berth, "berth_load_source_up") == 1

    cluster.create(make_pod("plain", schedulerName="plain"), make_pod("small", cpu="100m"))
    assert (cluster.wait_bound("plain"), cluster.wait_bound("small")) == ("hot", "quiet")
    cluster.api.delete("Pod", "plain")
    cluster.create(make_pod("large", cpu=6))
    assert "1 Insufficient cpu, 1 node(s) had too much cpu in use" in cluster.wait_pending("large")
    monitoring.cpu["hot"] = 0.2
    assert cluster.wait_bound("large") == "hot"

    monitoring.token = "rotated"
    wait_logged(berth, "HTTP 401: who is Bearer <token>?")
    assert metric(berth, "berth_load_source_up") == 0
    token_file.write_text("rotated")
    monitoring.cpu = {"hot": 1, "quiet": 1}
    wait_for(lambda: metric(berth, "berth_load_source_up") == 1, "the new token to be used")

    # A new reader gets the window so far.
    (source,) = load_sources(
        configure(load_profile(*PLUGINS, provider=provider | {"windowSeconds": 60})).profiles
    )
    readings = asyncio.run(Prometheus(source, source.endpoint).read())
    read_at = time.time()
    hot = [reading for reading in readings if (reading.resource, reading.node) == ("cpu", "hot")]
    assert hot == sorted(hot)
    assert {0.85, 0.2} & {reading.amount for reading in hot[:-1]}

    # Once the readings are stale, requests decide again.
    cluster.create(make_pod("last", cpu=4, nodeSelector={"kubernetes.io/hostname": "hot"}))
    assert "too much cpu in use" in cluster.wait_pending("last")
    # The first of these polls may have begun before our own reading.
    polled_at = next_poll(berth, after=next_poll(berth, after=read_at))
    monitoring.prometheus.kill()
    assert cluster.wait_bound("last") == "hot"
    assert time.time() > hot[-1].at + QUICK["maxAgeSeconds"]
    assert (metric(berth, "berth_load_source_up"), metric(berth, "berth_load_unmeasured_nodes")) == (0, 2)
    assert polled_at <= metric(berth, LAST_SUCCESS) < time.time() - QUICK["intervalSeconds"]
    assert TOKEN not in berth.log() + json.dumps(cluster.api.list("Event") + cluster.api.list("Pod"))


def test_through_the_metrics_api_as_profiles_come_and_go(cluster, create_profile, berth):
    misleading_cluster(cluster)
    assert metric(berth, LAST_SUCCESS) == 0
    create_profile("early", load_profile("TargetLoadPacking", provider={"intervalSeconds": 1}))
    cluster.create(make_pod("no-metrics-yet", schedulerName="early"))
    assert cluster.wait_bound("no-metrics-yet")
    assert (metric(berth, "berth_load_source_up"), metric(berth, "berth_load_unmeasured_nodes")) == (0, 2)
    cluster.api.delete("Pod", "no-metrics-yet")

    serve_node_metrics(cluster.plane)
    cluster.create(node_metrics("broken", cpu="lots"), node_metrics("hot", cpu="8950000000n", memory="1Gi"))
    cluster.create(node_metrics("quiet", cpu=1, memory="1048576Ki"))
    wait_for(lambda: metric(berth, "berth_load_source_up", source="metrics.k8s.io") == 1, "readings")

    # A pod that waits for its profile is not decided before the profile's first sample.
    cluster.create(make_pod("waiting", cpu=6, schedulerName="load"))
    create_profile("load", load_profile(*PLUGINS, provider={"intervalSeconds": 1, "windowSeconds": 60}))
    assert "1 node(s) had too much cpu in use" in cluster.wait_pending("waiting")
    cluster.api.patch(NODE_METRICS, "hot", body=node_metrics("hot", cpu=2))
    assert cluster.wait_bound("waiting") == "hot"
    # That pod does not show in the readings yet, and counts all the same.
    cluster.create(
        make_pod("next", cpu=2, schedulerName="load", nodeSelector={"kubernetes.io/hostname": "hot"})
    )
    assert "1 node(s) had too much cpu in use" in cluster.wait_pending("next")

    cluster.kubectl("delete", "schedulerprofiles", "--all")
    wait_for(lambda: metric(berth, LAST_SUCCESS) == 0, "the pollers to stop")


def test_secrets_go_only_where_the_configuration_file_sends_them(
    cluster, create_profile, start_with, tmp_path
):
    (tmp_path / "token").write_text(TOKEN)
    credentials, strays = cluster.plane.credentials, []

    def record(request):
        strays.append(request.headers["Authorization"])
        return 200, b"<html>"

    with (
        serving(record, credentials) as other,
        serving(lambda request: (307, b"", ("Location", other + request.path)), credentials) as ours,
    ):
        elsewhere = {"type": "Prometheus", "address": other}
        secret = {"tokenFile": str(tmp_path / "token"), "caFile": str(credentials.ca_file)}
        granted = {"type": "Prometheus", "address": ours, **secret}
        berth = start_with(
            berth=load_profile("NodeLoadFit", provider=granted),
            unverified=load_profile("NodeLoadFit", provider=elsewhere | {"token": TOKEN}),
        )
        wait_logged(berth, "cpuQuery: HTTP 307")
        wait_logged(berth, "CERTIFICATE_VERIFY_FAILED")

        def verdict(name, provider, **fields):
            status = create_profile(name, load_profile("NodeLoadFit", provider=provider) | fields)
            assert TOKEN not in json.dumps(status)
            return status["conditions"][0]["message"]

        assert verdict("same", granted | {"cpuQuery": "up"}) == "Accepted"
        assert "only if a profile in Berth's configuration file" in verdict("diverted", elsewhere | secret)
        assert "only if a profile" in verdict("unchecked", granted | {"insecureSkipVerify": True})
        assert "no place for a secret" in verdict("inline", elsewhere | {"token": TOKEN}, plugins={})
        assert strays == []
        assert verdict("open", elsewhere | {"caData": credentials.ca_file.read_text()}) == "Accepted"
        assert strays == [None]
        wait_logged(berth, "the reply is not a Prometheus query result")
    assert TOKEN not in berth.log()
