"""Checks configurations, SchedulerProfiles and quotas with the code that `berth run` loads them with."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from scheduler.config import strict
from scheduler.config.errors import ConfigError, first_few
from scheduler.config.load import KIND, Config, build_config, load_config, only_document
from scheduler.config.registry import Registry
from scheduler.config.schema import Configuration
from scheduler.controller.profiles import ProfileSet
from scheduler.manifests.kinds import CONFIG_MAP, SCHEDULER_PROFILE
from scheduler.manifests.manifest import Body, Manifest, get_nested
from scheduler.manifests.profiles import get_release_name, make_stored_profile
from scheduler.manifests.quota_validation import check_quotas
from scheduler.manifests.sources.files import ManifestReader, get_source_name, list_files, read_input_file
from scheduler.manifests.sources.stream import parse_stream
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA

_FILE_FIELDS = {"caFile", "certFile", "keyFile"}
_KIND_FIELD = re.compile(rf"""kind["']?\s*:\s*["']?{KIND}\b""")


@dataclass(slots=True)
class ValidationResult:
    """Each line starts with the file, and the object if it has a name."""

    passed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class Validator:
    def __init__(
        self, registry: Registry, scheduler_name: str | None, check_more: Callable[[Config], None]
    ) -> None:
        """`check_more` raises ConfigError for what only the service would refuse."""
        self.findings = ValidationResult()
        self.configs: list[Config] = []
        self._check_more = check_more
        self._registry = registry
        self._scheduler_name = scheduler_name
        self._profiles: list[Manifest] = []
        self._quotas: list[Manifest] = []

    def read_path(self, path: str, *, recursive: bool) -> None:
        """Check the objects at `path`, which must contain at least one. Other kinds are skipped."""
        errors = self.findings.errors
        try:
            names = list(list_files(path, recursive))
        except ConfigError as error:
            errors.append(str(error))
            return
        before = self._count_objects()
        for name in names:
            try:
                self._read_file(read_input_file(name), get_source_name(name))
            except ConfigError as error:
                errors.append(f"{get_source_name(name)}: {error}")
        if self._count_objects() == before:
            errors.append(f"{get_source_name(path)}: holds no {KIND} and no SchedulerProfile or ElasticQuota")

    def check_profiles(self, config: Config | None, *, allow_default: bool) -> None:
        """Check the SchedulerProfiles against `config`, together, because two may claim one name."""
        config = config or load_config(registry=self._registry)
        releases: dict[str, dict[str, Manifest]] = {}
        for number, manifest in enumerate(self._profiles):
            releases.setdefault(get_release_name(manifest), {})[str(number)] = manifest
        for release, by_uid in releases.items():
            objects: list[Body] = []
            for uid, manifest in by_uid.items():
                try:
                    objects.append(make_stored_profile(manifest, release) | {"status": {}})
                    objects[-1]["metadata"]["uid"] = uid
                except ConfigError as error:
                    self.findings.errors.append(str(error))
            profile_set = ProfileSet(config, release, allow_default)
            for obj in profile_set.resolve(objects)[1]:
                manifest = by_uid[obj["metadata"]["uid"]]
                where = f"{manifest.source}: {manifest.title}"
                if profile := profile_set.serving(obj):
                    self._record_success(where, profile.warnings)
                else:
                    self.findings.errors.append(f"{where}: {obj['status']['conditions'][0]['message']}")

    def check_quotas(self) -> None:
        """Check the ElasticQuotas together, because two may be in one namespace."""
        for manifest, error in check_quotas(self._quotas):
            if error:
                self.findings.errors.append(error)
            else:
                self._record_success(f"{manifest.source}: {manifest.title}", ())

    def _count_objects(self) -> int:
        return len(self.findings.passed) + len(self.findings.errors) + len(self._profiles + self._quotas)

    def _read_file(self, data: bytes, source: str) -> None:
        if any(map(_is_configuration, parse_stream(data, []))):
            self._check_configuration(data, source)
            return
        reader = ManifestReader()
        reader.parse_data(data, source)
        if reader.repeats:
            self.findings.warnings.append(first_few(reader.repeats))
        for manifest in reader.manifests:
            if manifest.kind is SCHEDULER_PROFILE:
                manifest.namespace = ""
                self._profiles.append(manifest)
            elif manifest.kind is ELASTIC_QUOTA:
                self._quotas.append(manifest)
            for key, text in _find_embedded_configurations(manifest):
                self._check_configuration(str(text).encode(), f"{source}: {manifest.title}: data.{key}")

    def _check_configuration(self, data: bytes, where: str) -> None:
        try:
            document = only_document(data)
            config = build_config(_remove_tls_files(document), self._scheduler_name, self._registry)
            strict.convert(document, Configuration, "")
            self._check_more(config)
        except ConfigError as error:
            self.findings.errors.append(f"{where}: {error}")
            return
        self.configs.append(config)
        self._record_success(where, config.warnings)

    def _record_success(self, where: str, warnings: Iterable[str]) -> None:
        self.findings.passed.append(where)
        self.findings.warnings += (f"{where}: {warning}" for warning in warnings)


def _is_configuration(document: Any) -> bool:
    """Match on apiVersion or kind, so that a typo in the other is reported."""
    version = str(get_nested(document, "apiVersion"))
    old_policy = get_nested(document, "kind") == "Policy" and version == "v1"
    return (
        get_nested(document, "kind") == KIND
        or version.startswith("kubescheduler.config.k8s.io/")
        or old_policy
    )


def _find_embedded_configurations(manifest: Manifest) -> Iterator[tuple[str, Any]]:
    if manifest.kind is CONFIG_MAP and isinstance(data := manifest.get_field("data"), dict):
        yield from ((key, text) for key, text in data.items() if _KIND_FIELD.search(str(text)))


def _remove_tls_files(document: Any) -> Any:
    """An extender's certificate files exist only in Berth's pod."""
    extenders = get_nested(document, "extenders")
    if not isinstance(extenders, list):
        return document
    kept = []
    for extender in extenders:
        tls = get_nested(extender, "tlsConfig")
        names_files = isinstance(tls, dict) and any(tls.get(key) for key in _FILE_FIELDS)
        kept.append(extender | {"tlsConfig": None} if names_files else extender)
    return document | {"extenders": kept}
