"""Runs a real Prometheus, and configures it from a ServiceMonitor as the Prometheus Operator would."""

from contextlib import closing

import pytest
import urllib3
import yaml

from scheduler.sandbox.binaries import fetch
from scheduler.sandbox.processes import ProcessGroup, free_port
from tests.deploy.chart import NAMESPACE


@pytest.fixture
def start_prometheus(tmp_path):
    def start(scrape_configs, rules=None):
        (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules or {}))
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": scrape_configs,
        }
        (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
        address = f"127.0.0.1:{free_port()}"
        flags = [f"--config.file={tmp_path}/prometheus.yaml", f"--storage.tsdb.path={tmp_path}/data"]
        program = fetch("prometheus", "2.34.0") / "prometheus"
        process = group.start("prometheus", [program, *flags, f"--web.listen-address={address}"])
        process.wait_until(lambda: "Server is ready" in process.log())

        def ask(path, **fields):
            reply = urllib3.request("GET", f"http://{address}/api/v1/{path}", fields=fields).json()
            assert reply["status"] == "success", (fields, reply)
            return reply["data"]

        return ask

    with closing(ProcessGroup()) as group:
        yield start


def make_scrape_config(monitor, process, job, get_secret_value):
    """Translate the ServiceMonitor's one endpoint. `get_secret_value` takes a Secret's name and a key."""
    (endpoint,) = monitor["spec"]["endpoints"]
    assert endpoint.keys() <= {"port", "path", "interval", "scheme", "authorization", "tlsConfig"}
    config = {
        "job_name": job,
        "metrics_path": endpoint["path"],
        "scheme": endpoint.get("scheme", "http"),
        "static_configs": [{"targets": [process.url.partition("//")[2]], "labels": {"namespace": NAMESPACE}}],
    }

    def write_secret(selector):
        path = process.log_path.with_suffix(f".{selector['key']}")
        path.write_text(get_secret_value(selector["name"], selector["key"]))
        return str(path)

    if "authorization" in endpoint:
        config["authorization"] = {"credentials_file": write_secret(endpoint["authorization"]["credentials"])}
    tls = endpoint.get("tlsConfig", {})
    config["tls_config"] = {
        "insecure_skip_verify": tls.get("insecureSkipVerify", False),
        "server_name": tls.get("serverName", ""),
        "ca_file": write_secret(tls["ca"]["secret"]) if "ca" in tls else "",
    }
    return config
