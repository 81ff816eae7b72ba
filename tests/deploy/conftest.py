import pytest

from tests.deploy.chart import CHART, Release
from tests.deploy.prometheus import start_prometheus  # noqa: F401


@pytest.fixture
def install(cluster, supervise):
    """Runs `helm install`, and returns the Release. Removes what the cluster's reset does not know of."""

    def run(values=None, name="berth", chart=CHART):
        release = Release(cluster, supervise, name)
        release.notes = release.helm("install", chart, "--create-namespace", values=values)
        return release

    yield run
    for kind in ("networking.k8s.io/v1/NetworkPolicy", "flowcontrol.apiserver.k8s.io/v1/FlowSchema"):
        for obj in cluster.api.list(kind, labelSelector="app.kubernetes.io/name=berth"):
            cluster.api.delete(kind, obj["metadata"]["name"], obj["metadata"].get("namespace"))
    cluster.kubectl("delete", "customresourcedefinitions", "--all")
