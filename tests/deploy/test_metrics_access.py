"""Who can read the chart's metrics, seen from a tenant's pod and from a real Prometheus."""

import re

import pytest
import trustme
import urllib3
import yaml

from deploy.generate import DEPLOY
from tests.deploy.chart import CHART, NAMESPACE, only, read_secret, render
from tests.deploy.prometheus import make_scrape_config
from tests.deploy.test_release import stand_in_for_the_prometheus_operator
from tests.support import make_node, make_pod, wait_for, wait_logged
from tests.support.quotas import make_quota
from tests.support.scraping import Endpoint, fetch, metric

MONITORED = {"serviceMonitor": {"enabled": True}}


def create_account_token(cluster, namespace, name, *flags):
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    cluster.kubectl("create", "serviceaccount", name, "-n", namespace)
    return cluster.kubectl("create", "token", name, "-n", namespace, *flags).strip()


def start_token_controller(cluster, supervise):
    """Start the controller that fills in service account token Secrets."""
    plane = cluster.plane
    command = [
        plane.program("kube-controller-manager"),
        f"--kubeconfig={plane.kubeconfig}",
        f"--service-account-private-key-file={plane.credentials.key_file}",
        *("--controllers=serviceaccount-token", "--leader-elect=false", "--secure-port=0"),
    ]
    supervise(plane.start_process("kube-controller-manager", command))


def make_monitor_job(cluster, release, berth):
    def get_secret_value(name, key):
        return wait_for(lambda: read_secret(cluster, name).get(key), f"{key} in Secret {name}")

    (monitor,) = release.objects("monitoring.coreos.com/v1/ServiceMonitor")
    return make_scrape_config(monitor, berth, "monitor", get_secret_value)


def wait_until_scraped(ask, job):
    query = f'berth_build_info{{job="{job}", namespace="{NAMESPACE}"}}'
    wait_for(lambda: ask("query", query=query)["result"], f"a scrape by job {job}")


def test_a_tenant_cannot_read_another_teams_quota(cluster, install):
    release = install({"quotas": {"enabled": True, "installCRD": True}})
    cluster.plane.wait_for_crds()
    cluster.kubectl("create", "namespace", "confidential-team")
    cluster.create(make_quota("confidential-team", {"cpu": 7}))
    tenant_token = create_account_token(cluster, "tenant", "app")
    berth = release.start()
    reader, tenant = release.as_metrics_reader(berth), Endpoint(berth.url, tenant_token)
    wait_for(lambda: metric(reader, "berth_quota_min", team="confidential-team") == 7, "the quota's metrics")

    assert fetch(tenant, "/metrics") == (403, "Forbidden\n")
    other_audience = cluster.kubectl(
        "create", "token", "berth-metrics-reader", "-n", NAMESPACE, "--audience=x"
    )
    for token in ("invalid", "", "caf\xe9", reader.token[:-8], other_audience.strip()):
        assert fetch(Endpoint(berth.url, token), "/metrics") == (401, "Unauthorized\n")
    for caller in (berth, tenant):
        assert [fetch(caller, path) for path in ("/healthz", "/livez", "/readyz")] == [(200, "ok")] * 3
        for path in ("/", "/metrics/", "/metrics/resources", "/configz", "/debug/pprof/"):
            assert fetch(caller, path) == (404, "404: Not Found")
    assert fetch(berth, "/metrics") == (401, "Unauthorized\n")
    with pytest.raises(urllib3.exceptions.ProtocolError):
        fetch(Endpoint(berth.url.replace("https:", "http:"), tenant_token), "/metrics")

    statuses = {fetch(Endpoint(berth.url, f"invalid-{index}"), "/metrics")[0] for index in range(40)}
    assert 429 in statuses
    assert statuses <= {401, 429}
    assert fetch(reader, "/metrics")[0] == 200
    assert not re.search(r'"level":"(warning|error)"', berth.log())
    assert tenant_token not in berth.log()


def test_without_the_right_to_review_tokens_berth_schedules_and_serves_no_metrics(cluster, install):
    release = install()
    cluster.kubectl("delete", "clusterrolebinding", "berth-auth-delegator")
    cluster.create(make_node("n"), make_pod("p"))
    berth = release.start()
    assert fetch(release.as_metrics_reader(berth), "/metrics") == (503, "Service Unavailable\n")
    wait_logged(berth, "cannot review a token for /metrics")
    assert cluster.wait_bound("p") == "n"


def test_the_service_monitor_and_the_documented_job_scrape(
    cluster, supervise, install, start_prometheus, tmp_path
):
    stand_in_for_the_prometheus_operator(cluster)
    start_token_controller(cluster, supervise)
    release = install(MONITORED)
    berth = release.start()

    page = (DEPLOY.parent / "docs" / "metrics.md").read_text()
    token = create_account_token(cluster, "monitoring", "prometheus")
    cluster.kubectl(*re.search(r"kubectl (create clusterrolebinding .*)", page)[1].split())
    (documented,) = yaml.safe_load(re.search(r"```yaml\n(scrape_configs:.*?)```", page, re.DOTALL)[1])[
        "scrape_configs"
    ]
    # Outside a pod, the token and the API server are elsewhere.
    (tmp_path / "token").write_text(token)
    documented["authorization"]["credentials_file"] = str(tmp_path / "token")
    documented["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(cluster.plane.kubeconfig)
    (deployment,) = release.objects("apps/v1/Deployment")
    pod = deployment["spec"]["template"] | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"] |= {"name": "replica", "namespace": NAMESPACE}
    pod["spec"]["containers"][0]["ports"][0]["containerPort"] = int(berth.url.rpartition(":")[2])
    cluster.create(pod)
    cluster.api.set_status("Pod", "replica", NAMESPACE, status={"podIP": "127.0.0.1"})

    ask = start_prometheus([make_monitor_job(cluster, release, berth), documented])
    wait_until_scraped(ask, "monitor")
    wait_until_scraped(ask, "berth")

    # The controller's token is not part of the manifest, and must survive an upgrade.
    secret = read_secret(cluster, "berth-metrics-reader")
    release.helm("upgrade", CHART, "--reset-then-reuse-values")
    assert read_secret(cluster, "berth-metrics-reader") == secret


def test_the_service_monitor_verifies_the_users_certificate(cluster, supervise, install, start_prometheus):
    stand_in_for_the_prometheus_operator(cluster)
    start_token_controller(cluster, supervise)
    release = install(MONITORED | {"metrics": {"tlsSecret": "serving"}})
    authority = trustme.CA()
    leaf = authority.issue_cert(f"berth.{NAMESPACE}.svc")
    files = {
        "ca.crt": authority.cert_pem,
        "tls.crt": leaf.cert_chain_pems[0],
        "tls.key": leaf.private_key_pem,
    }
    data = {name: blob.bytes().decode() for name, blob in files.items()}
    metadata = {"name": "serving", "namespace": NAMESPACE}
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
    job = make_monitor_job(cluster, release, release.start())
    assert not job["tls_config"]["insecure_skip_verify"]
    wait_until_scraped(start_prometheus([job]), "monitor")


def test_one_value_restores_plain_http(cluster, install):
    stand_in_for_the_prometheus_operator(cluster)
    release = install(MONITORED | {"metrics": {"secure": False, "tlsSecret": "unused"}})
    berth = release.start()
    assert berth.url.startswith("http://")
    assert metric(berth, "berth_build_info") == 1
    (monitor,) = release.objects("monitoring.coreos.com/v1/ServiceMonitor")
    assert monitor["spec"]["endpoints"] == [{"port": "metrics", "path": "/metrics", "interval": "30s"}]
    assert len(release.objects("rbac.authorization.k8s.io/v1/ClusterRoleBinding")) == 1
    assert release.objects("Secret") == []


def test_every_probe_uses_the_ports_scheme():
    for secure, scheme in ((True, "HTTPS"), (False, "HTTP")):
        deployment = only(render({"metrics": {"secure": secure}}), "Deployment")
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        probes = [container[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness")]
        assert [probe["httpGet"]["scheme"] for probe in probes] == [scheme] * 3


def test_the_users_tls_config_replaces_the_default():
    tls_config = {"serverName": "metrics.example.com"}
    monitor = only(render({"serviceMonitor": {"enabled": True, "tlsConfig": tls_config}}), "ServiceMonitor")
    assert monitor["spec"]["endpoints"][0]["tlsConfig"] == tls_config
