"""Rejects mistakes in an ElasticQuota that an API server would store and Berth would silently ignore."""

from scheduler.config.errors import ConfigError, closest, quoted, suggestion
from scheduler.manifests.manifest import Body, get_nested
from scheduler.model.quantity import NANO, parse_nanos
from scheduler.model.resources import is_extended
from scheduler.model.selectors import key_problem
from scheduler.plugins.core.allocation import NATIVE
from scheduler.plugins.quota.objects import WEIGHT

_KNOWN = (*NATIVE, "pods")


def check_quota(body: Body) -> None:
    """`body` is unmodified and structurally valid. Raises ConfigError."""
    for key in map(str, get_nested(body, "metadata", "annotations") or ()):
        if key != WEIGHT and closest(key, (WEIGHT,), 0.85):
            raise ConfigError("metadata.annotations", f"unknown key {quoted(key)}; did you mean {WEIGHT!r}?")
    for part in ("min", "max"):
        for name, amount in (get_nested(body, "spec", part) or {}).items():
            _check_amount(str(name), amount, f"spec.{part}")


def _check_amount(name: str, amount: str | float | None, path: str) -> None:
    # ResourceQuota's spellings are among the quota's own problems, with better advice.
    is_known = "/" in name or name in _KNOWN or name.startswith(("hugepages-", "requests.", "limits."))
    if not is_known or key_problem(name):
        raise ConfigError(path, f"unknown resource {quoted(name)}; {suggestion(name, _KNOWN)}")
    if amount is None:
        raise ConfigError(f"{path}.{name}", "needs an amount")
    if (is_extended(name) or name == "pods") and parse_nanos(amount) % NANO:
        raise ConfigError(f"{path}.{name}", f"{amount} must be a whole number")
