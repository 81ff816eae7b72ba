"""Reading a scheduler's probes, metrics and JSON log."""

import json
import warnings
from typing import NamedTuple

import urllib3
from prometheus_client.parser import text_string_to_metric_families


class Endpoint(NamedTuple):
    """A URL with a bearer token. `fetch`, `families` and `metric` take it in place of a process."""

    url: str
    token: str


def fetch(process, path, ca_file=None):
    """The status and the text, or (0, "") while nothing listens. TLS is verified only with `ca_file`."""
    headers = {"Authorization": f"Bearer {process.token}"} if isinstance(process, Endpoint) else {}
    tls = {"ca_certs": str(ca_file)} if ca_file else {"cert_reqs": "CERT_NONE"}
    with (
        urllib3.PoolManager(**tls, retries=False, timeout=10) as pool,
        warnings.catch_warnings(action="ignore", category=urllib3.exceptions.InsecureRequestWarning),
    ):
        try:
            response = pool.request("GET", process.url + path, headers=headers)
        except urllib3.exceptions.NewConnectionError:
            return 0, ""
    return response.status, response.data.decode()


def families(process, ca_file=None):
    status, text = fetch(process, "/metrics", ca_file)
    assert status == 200
    return {family.name: family for family in text_string_to_metric_families(text)}


def metric(process, name, **labels):
    """The sum of the samples that have this name and these labels."""
    samples = (sample for family in families(process).values() for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def records(process):
    return [json.loads(line) for line in process.log().splitlines()]
