"""The status of ElasticQuotas, their Events, and the metrics by team."""

import copy

import pytest

from scheduler.controller.quotas import exact_quantity, used_patch
from scheduler.model.quantity import parse_amount
from scheduler.service.gauges import team_metrics
from scheduler.service.quota_status import QuotaStatus
from tests.support import make_node, make_pod
from tests.support.engine import edited
from tests.support.quotas import SHARING, make_quota
from tests.support.service import Script, ServiceHarness


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 0, "0"),
        ("cpu", 1001, "1001m"),
        ("cpu", 2000, "2"),
        ("memory", 0, "0"),
        ("memory", 3 * 2**29, "1536Mi"),
        ("memory", 2**30 + 1, "1073741825"),
        ("example.com/gpu", 1024, "1024"),
    ],
)
def test_quantities_are_exact(resource, amount, text):
    assert exact_quantity(resource, amount) == text
    assert parse_amount(resource, text) == amount


def test_only_other_amounts_or_other_resources_are_worth_a_write():
    assert used_patch({"used": {"cpu": "2000m", "pods": 3}}, {"cpu": 2000, "pods": 3}) == {}
    assert used_patch({"used": {"cpu": "2", "pods": "3"}}, {"cpu": 2000}) == {"cpu": "2", "pods": None}
    assert used_patch({"used": {"cpu": "much"}}, {"cpu": 0}) == {"cpu": "0"}


def quota(*arguments):
    return edited(make_quota(*arguments), metadata={"uid": arguments[0]})


async def rounds(rig, keeper, status, count, seconds=1):
    """kopf shows the stored status again before each, as it does after a relist."""
    for _ in range(count):
        keeper._prompt({"metadata": {"namespace": "a", "name": "quota"}, "status": copy.deepcopy(status)})
        await keeper._round()
        await rig.settle(seconds)


@pytest.mark.parametrize("prunes", [False, True])
async def test_a_lasting_problem_is_written_once_and_told_again_before_its_event_expires(prunes):
    rig = ServiceHarness(make_node("n"), quota("a", {"cpu": 2}, {"cpu": 1}), profile=SHARING)
    written = {
        "used": {"cpu": "0"},
        "warnings": ["spec.min has 2 cpu, above the 1 of spec.max, so it counts as 1"],
    }
    stored = {"used": written["used"]} if prunes else written
    api = Script(then={"status": stored})
    keeper = QuotaStatus(rig.engine, api, rig.events)
    await rounds(rig, keeper, {}, 1)
    await rounds(rig, keeper, stored, 20, 80)
    assert [request.body for request in api.requests] == [{"status": written}]
    assert rig.event_reasons == ["QuotaProblem"]
    await rounds(rig, keeper, stored, 10, 80)
    assert rig.event_reasons == ["QuotaProblem"] * 2


async def test_a_warning_that_follows_the_size_of_the_cluster_gives_an_event_a_minute():
    rig = ServiceHarness(quota("a", {"cpu": 1000}), profile=SHARING)
    keeper = QuotaStatus(rig.engine, Script(then={}), rig.events)
    for i in range(100):
        rig.put(make_node(f"n{i}"))
        await rounds(rig, keeper, {}, 1)
    assert rig.event_reasons == ["QuotaProblem"] * 2


async def test_many_quotas_are_written_at_a_bounded_rate_and_none_with_the_plugin_off():
    quotas, api = [quota(f"team-{i}", {"cpu": 0}) for i in range(100)], Script(then={})
    off = ServiceHarness(*quotas)
    await QuotaStatus(off.engine, api, off.events)._round()
    assert api.requests == []
    on = ServiceHarness(*quotas, profile=SHARING)
    await QuotaStatus(on.engine, api, on.events)._round()
    writes = [request.at for request in api.requests if request.method == "PATCH"]
    assert len(writes) == 100
    assert writes[-1] - writes[0] > 4.9


async def test_the_series_are_bounded_and_a_standby_has_none():
    amounts = {"cpu": 1} | {f"example.com/r{i}": 0 for i in range(20)}
    quotas = [quota(f"team-{i}", amounts) for i in range(300)]
    pods = [make_pod("p", namespace=f"team-{i}", cpu="1500m", node="n") for i in range(300)]
    rig = ServiceHarness(make_node("n"), *quotas, *pods, profile=SHARING)
    found = {each.name: each.samples for each in team_metrics(rig.engine, {}, leading=True)}
    assert len(found["berth_quota_used"]) == 251 * 8
    others = {"team": "_other", "resource": "cpu"}
    assert [each.value for each in found["berth_quota_borrowed"] if each.labels == others] == [25]
    assert not any(each.samples for each in team_metrics(rig.engine, {}, leading=False))
