"""Changes to a team's quota that might let a unit start. The caller verifies them."""

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from scheduler.cache.transaction import Transaction
from scheduler.explain.suggestions.pod_steps import get_rounding_unit, make_lower_request_step
from scheduler.explain.suggestions.steps import Impact, Step
from scheduler.framework.quota import QuotaRequest
from scheduler.model.quantity import format_amount
from scheduler.model.values import FrozenMap
from scheduler.plugins.quota.objects import Quota
from scheduler.plugins.quota.tracker import QuotaTracker
from scheduler.plugins.shared.wording import resource_name
from scheduler.simulation.queries.quotas import get_resource_alias, get_usage_and_request


def format_amounts(amounts: Mapping[str, int]) -> str:
    return " and ".join(f"{format_amount(name, n)} {resource_name(name)}" for name, n in amounts.items())


def raise_max(quotas: QuotaTracker, request: QuotaRequest) -> Quota:
    """Return the team's quota with the smallest max that admits the unit."""
    quota = quotas.book.teams[request.pods[0].namespace].quota
    raised = {
        each.resource: _round_up(each.resource, quota.max[each.resource] + int(each.amount))
        for each in quotas.excesses(request)
    }
    return replace(quota, max=FrozenMap({**quota.max, **raised}))


def raise_min(quotas: QuotaTracker, request: QuotaRequest) -> Quota:
    """Return the team's quota with the smallest min and max that entitle the unit."""
    quota = raise_max(quotas, request)
    least, most = dict(quota.min), dict(quota.max)
    for resource, guaranteed in quotas.book.teams[quota.namespace].min.items():
        used, wants = get_usage_and_request(quotas, request, resource)
        if wants and used + wants > guaranteed:
            name = get_resource_alias(quotas, quota.namespace, resource)
            least[name] = _round_up(name, used + wants)
            if name in most:
                most[name] = max(most[name], least[name])
    return replace(quota, min=FrozenMap(least), max=FrozenMap(most))


def make_raise_quota_step(old: Quota, new: Quota) -> Step:
    parts = {
        field: format_amounts({name: n for name, n in after.items() if n != before.get(name)})
        for field, before, after in (("min", old.min, new.min), ("max", old.max, new.max))
    }
    (field, amounts), *others = (each for each in parts.items() if each[1])
    text = f"the {field} of ElasticQuota {old.key} to {amounts}"
    text += "".join(f", and its {field} to {amounts}" for field, amounts in others)
    harm = Impact.RECLAIMS if parts["min"] else Impact.RAISES_MAX
    return Step(harm, "raise", text, edit_cluster=partial(_put_quota, new))


def make_lower_request_steps(quotas: QuotaTracker, request: QuotaRequest) -> list[Step]:
    """Return steps that divide the quota left under the max evenly between the unit's pods."""
    steps = []
    for each in quotas.excesses(request):
        left = (get_usage_and_request(quotas, request, each.resource)[1] - int(each.amount)) // request.needed
        if left > 0 and any(each.resource in pod.requests for pod in request.pods):
            steps.append(make_lower_request_step(each.resource, left))
    return steps


def _put_quota(quota: Quota, transaction: Transaction) -> None:
    transaction.put(quota)


def _round_up(resource: str, amount: int) -> int:
    return amount + -amount % get_rounding_unit(resource, amount)
