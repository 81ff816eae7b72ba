"""`berth run --tls-cert-file`: renewal, and unusable files."""

import pytest

from scheduler.sandbox.credentials import Credentials
from tests.support import wait_for, wait_logged
from tests.support.scraping import fetch


def test_a_renewed_certificate_is_served_and_an_invalid_one_is_not(cluster, start_berth, tmp_path):
    first, second = cluster.plane.credentials, Credentials(tmp_path)
    certificate_file, key_file = first.issue("berth")
    flags = ["--metrics-secure", "--tls-cert-file", certificate_file, "--tls-private-key-file", key_file]
    berth = start_berth(*flags, wait=False)
    berth.url = berth.url.replace("http:", "https:")
    wait_for(lambda: fetch(berth, "/livez", first.ca_file) == (200, "ok"), "the first certificate")

    second.cert_file.replace(certificate_file)
    assert fetch(berth, "/livez", first.ca_file) == (200, "ok")
    wait_logged(berth, "cannot reload the serving certificate")
    second.key_file.replace(key_file)
    assert fetch(berth, "/livez", second.ca_file) == (200, "ok")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--metrics-secure --tls-cert-file={pem}", "need each other"),
        ("--tls-cert-file={pem} --tls-private-key-file={pem}", "and --metrics-secure"),
        ("--metrics-secure --tls-cert-file={pem} --tls-private-key-file={pem}", "not a matching"),
        ("--metrics-secure --tls-cert-file={pem} --tls-private-key-file={pem}.key", "No such file"),
    ],
)
def test_unusable_flags_stop_the_start(cluster, start_berth, flags, expected):
    pem = cluster.plane.credentials.ca_file
    berth = start_berth(*(flag.format(pem=pem) for flag in flags.split()), wait=False)
    assert berth.wait(60) == 2
    assert expected in berth.log()
