"""Devices need rights that the rest of Berth can do without."""

from tests.support import make_node, make_pod
from tests.support.devices import (
    API,
    allocated,
    claiming,
    gpus,
    make_device_class,
    make_resource_claim,
    make_slice,
    reserved_for,
)
from tests.support.scraping import fetch

ROLE = "rbac.authorization.k8s.io/v1/ClusterRole"


def test_without_the_rights_only_pods_with_claims_wait_until_they_are_granted(cluster, install):
    release = install()
    role = cluster.api.get(ROLE, "berth")
    other_rules = [rule for rule in role["rules"] if rule["apiGroups"] != ["resource.k8s.io"]]
    cluster.api.patch(ROLE, role["metadata"]["name"], body={"rules": other_rules})
    cluster.create(make_node("n"), make_slice("n", gpus(1)), make_device_class(), make_resource_claim("c"))
    berth = release.start()
    cluster.create(make_pod("first", resourceClaims=claiming("c")), make_pod("plain"))
    assert cluster.wait_bound("plain") == "n"
    reason = "pod needs devices, and Berth cannot list and watch resourceclaims.resource.k8s.io"
    assert reason in cluster.wait_pending("first")
    assert fetch(berth, "/readyz")[0] == 200

    cluster.api.patch(ROLE, role["metadata"]["name"], body={"rules": role["rules"]})
    assert cluster.wait_bound("first") == "n"
    # Joining a claim is another kind of write than allocating it.
    cluster.create(make_pod("second", resourceClaims=claiming("c")))
    assert cluster.wait_bound("second") == "n"
    claim = cluster.api.get(f"{API}/ResourceClaim", "c")
    assert (allocated(claim), reserved_for(claim)) == (["n/gpu-0"], ["first", "second"])
