"""The chart grants what Berth insists on, and else only optional kinds. Both are read from the real thing."""

import itertools

from scheduler.kube.access import Right
from tests.support import make_node, make_pod, wait_for, wait_logged
from tests.support.scraping import Endpoint, fetch

ROLES = ("rbac.authorization.k8s.io/v1/ClusterRole", "rbac.authorization.k8s.io/v1/Role")


def granted_by(role, rule):
    """In the words of /readyz."""
    rights = set()
    for verb, group, path, name in itertools.product(
        rule["verbs"], rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""])
    ):
        resource, slash, subresource = path.partition("/")
        qualified = f"{resource}.{group}".rstrip(".") + slash + subresource
        rights.add(
            f"missing permission: {Right(verb, qualified, role['metadata'].get('namespace', ''), name)}"
        )
    return rights


def readiness(berth):
    status, text = fetch(berth, "/readyz")
    return status, set(text.splitlines())


def test_each_missing_rule_is_named(cluster, install):
    release = install({"neverViolateBudgets": True})
    roles = [role for kind in ROLES for role in release.objects(kind) if role["metadata"]["name"] == "berth"]
    every_rule = [(role, rule) for role in roles for rule in role["rules"]]
    # Berth is ready without those for devices, Volcano's PodGroups and the fence, so it must not name them.
    optional = (["resource.k8s.io"], ["scheduling.volcano.sh"])
    rules = [(role, rule) for role, rule in every_rule if rule["apiGroups"] not in optional]
    fence_rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "patch"]}
    rules = [(role, rule) for role, rule in rules if rule != fence_rule]

    def withdraw(*withdrawn):
        # Rules go before others return, so that Berth never has them all.
        for role in sorted(roles, key=lambda role: all(rule not in withdrawn for rule in role["rules"])):
            kept = [rule for rule in role["rules"] if rule not in withdrawn]
            metadata = role["metadata"] | {"resourceVersion": None, "managedFields": None}
            cluster.api.replace(role | {"metadata": metadata, "rules": kept})

    def expect(lines):
        try:
            wait_for(lambda: readiness(reader) == (503, lines), timeout=20)
        except AssertionError:
            assert readiness(reader) == (503, lines)

    withdraw(*(rule for _, rule in every_rule))
    berth = release.start(wait=False)
    reader = release.as_metrics_reader(berth)
    cluster.create(make_node("n"), make_pod("waiting"))
    expect(set().union(*(granted_by(role, rule) for role, rule in rules)))
    for caller in (berth, Endpoint(berth.url, release.token())):
        assert readiness(caller) == (503, {"not ready: the reasons are in the log"})
    for role, rule in rules:
        withdraw(rule)
        expect(granted_by(role, rule))
    wait_logged(berth, "missing permission: create pods/binding")
    assert cluster.node_of("waiting") is None

    withdraw()
    assert cluster.wait_bound("waiting") == "n"
    assert readiness(reader) == (200, {"ok"})

    # A rule can also go while Berth is at work.
    ((role, rule),) = (pair for pair in rules if "pods/binding" in pair[1]["resources"])
    withdraw(rule)
    account = "--as=system:serviceaccount:berth-system:berth"
    wait_for(lambda: "pods/binding" not in cluster.kubectl("auth", "can-i", "--list", account))
    cluster.create(make_pod("late"))
    expect(granted_by(role, rule))
