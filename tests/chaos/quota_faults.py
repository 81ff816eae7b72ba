"""Faults while teams borrow and reclaim."""

import contextlib
from collections import Counter

from scheduler.plugins.quota.kinds import ELASTIC_QUOTA
from scheduler.sandbox.api import identify
from tests.chaos import workload
from tests.chaos.faults import depose, fault
from tests.chaos.rig import role_bindings
from tests.support import make_node
from tests.support.quotas import SHARING, make_quota

SEAT = "example.com/seat"
BORROWER, OWNER = workload.TEAMS


@contextlib.contextmanager
def sharing(rig, *quotas):
    """The profile `teams` has quotas on. The other faults run with neither the plugin nor its rights."""
    binding = next(each for each in role_bindings() if each["kind"] == "ClusterRoleBinding")
    named = {"metadata": {"name": "teams"}}
    rules = [
        {"apiGroups": [ELASTIC_QUOTA.group], "resources": [resource], "verbs": verbs}
        for resource, verbs in (
            ("elasticquotas", ["get", "list", "watch"]),
            ("elasticquotas/status", ["patch"]),
        )
    ]
    objects = [
        {"apiVersion": binding["apiVersion"], "kind": "ClusterRole", "rules": rules} | named,
        binding | named | {"roleRef": binding["roleRef"] | {"name": "teams"}},
        *quotas,
        {"apiVersion": "berth.dev/v1alpha1", "kind": "SchedulerProfile", "spec": SHARING} | named,
    ]
    created = [rig.api.create(obj) for obj in objects]
    try:
        yield
    finally:
        for team in workload.TEAMS:
            rig.api.request("DELETE", rig.api.path("Pod", None, team))
        for obj in reversed(created):
            rig.api.delete(*identify(obj))


@fault
def leader_killed_half_way_through_a_reclaim(rig, rng):
    """Of 8 seats the borrower takes its max of 7. The owner is owed 5, so exactly 4 pods must go."""
    leader, allowed, refused = rig.leader(), [rng.randint(1, 3)], []

    def pods(team, count, **fields):
        fields |= {"schedulerName": "teams", "requests": {SEAT: 1}, **workload.within("teams")}
        return [workload.pod(f"{team}-{i}", namespace=team, **fields) for i in range(count)]

    def bound():
        listed = rig.api.list("Pod", fieldSelector="spec.schedulerName=teams,spec.nodeName!=")
        return Counter(pod["metadata"]["namespace"] for pod in listed)

    async def rule(call):
        if call.token not in leader.tokens:
            return None
        if call.method == "DELETE" and f"/namespaces/{BORROWER}/" in call.path:
            allowed[0] -= 1
            if allowed[0] < 0:
                refused.append(call)
                return call.refuse(503)
        # The room that it has freed is still empty when the next leader comes.
        return call.refuse(503) if f"/namespaces/{OWNER}/" in call.path and "/binding" in call.path else None

    rig.api.create_all(
        make_node(f"seats-{i}", labels={"pool": "teams"}, taints=["pool=yes:NoSchedule"], resources={SEAT: 2})
        for i in range(4)
    )
    with sharing(rig, make_quota(BORROWER, {SEAT: 2}, {SEAT: 7}), make_quota(OWNER, {SEAT: 5}, {SEAT: 6})):
        rig.proxy.allow_binds()
        # Those that wait stand for the victims' replacements, and outrank the owner's pods.
        rig.api.create_all(pods(BORROWER, 12, priorityClassName=workload.HIGH))
        rig.wait(lambda: bound()[BORROWER] >= 7, "the borrower to reach its max")
        with rig.proxy.injecting(rule):
            rig.api.create_all(pods(OWNER, 7))
            rig.wait(lambda: refused, "the reclaim to be under way")
            depose(rig, leader)
        rig.wait(lambda: bound()[OWNER] >= 5, "the next leader to finish the reclaim")
        assert rig.come_to_rest() == []
        assert bound() == {BORROWER: 3, OWNER: 5}
        assert len(rig.api.list("Pod", BORROWER)) == 12 - 4
        assert len(rig.api.list("Pod", OWNER)) == 7
        # The next leader may have spared a pod that the last one marked. The disruption controller would
        # withdraw that mark, and with it still there the checker would take the clean-up for an eviction.
        withdrawn = {"type": "DisruptionTarget", "status": "False", "reason": None}
        for pod in rig.api.list("Pod", BORROWER, fieldSelector="spec.nodeName!="):
            rig.api.set_status(*identify(pod), status={"conditions": [withdrawn]})
