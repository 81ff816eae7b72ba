"""What an ElasticQuota's status says, given its team's use."""

from collections.abc import Mapping
from typing import Any

from scheduler.model.quantity import TOO_MUCH, is_bytes, parse_amount


def exact_quantity(resource: str, amount: int) -> str:
    """Unlike `format_amount` it never rounds, since programs read it."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_bytes(resource):
        for power in range(6, 0, -1):
            if amount % 1024**power == 0:
                return f"{amount // 1024**power}{'KMGTPE'[power - 1]}i"
    return str(amount)


def used_patch(status: Mapping[str, Any], used: Mapping[str, int]) -> dict[str, str | None]:
    """The merge patch for `status.used`. It is empty if that has these amounts, however they are spelt."""
    stored = status.get("used") or {}
    if stored.keys() == used.keys() and all(_equals(name, stored[name], used[name]) for name in used):
        return {}
    return dict.fromkeys(stored) | {name: exact_quantity(name, amount) for name, amount in used.items()}


def _equals(resource: str, quantity: Any, amount: int) -> bool:
    try:
        return parse_amount(resource, quantity) == min(amount, TOO_MUCH)
    except ValueError:
        return False
