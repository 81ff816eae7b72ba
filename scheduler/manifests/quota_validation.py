"""Checks ElasticQuotas with the code that the scheduler reads them with."""

from collections.abc import Iterable, Iterator

from scheduler.config.errors import ConfigError
from scheduler.manifests.manifest import Manifest
from scheduler.manifests.schema.checks import validate_body
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA
from scheduler.plugins.quota.objects import Quota


def check_quotas(manifests: Iterable[Manifest]) -> Iterator[tuple[Manifest, str]]:
    """Yield each manifest with its first error, or with an empty string."""
    usage_at_failure: dict[tuple[str, str], Manifest] = {}
    for manifest in manifests:
        # Files that name no namespace may each be applied to another.
        first = usage_at_failure.setdefault(
            (manifest.namespace, "" if manifest.namespace else manifest.source), manifest
        )
        try:
            _check_quota(manifest, first)
        except ConfigError as error:
            yield manifest, str(error)
        else:
            yield manifest, ""


def _check_quota(manifest: Manifest, first: Manifest) -> None:
    body = validate_body(manifest)
    with manifest.wrap_errors():
        quota = ELASTIC_QUOTA.parse(body)
    assert isinstance(quota, Quota)
    if quota.problems:
        raise manifest.make_error(quota.problems[0])
    if first.name != manifest.name:
        raise manifest.make_error(
            f"metadata.namespace: it also has ElasticQuota {first.name}, in {first.source}, "
            "and only a namespace's oldest counts"
        )
