"""All that `berth run` was told, checked."""

import ssl
import zlib
from dataclasses import dataclass

from scheduler.config.errors import ConfigError
from scheduler.config.load import DEFAULT_SCHEDULER, Config, lease_name
from scheduler.config.profiles import check_name
from scheduler.config.schema import LeaderElection, parse_duration
from scheduler.kube.credentials import Credentials, Source
from scheduler.kube.lease import Election


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    config: Config
    source: Source
    credentials: Credentials
    election: Election | None
    bind_address: str
    port: int
    # If set, the port serves TLS, and /metrics needs a token.
    tls_context: ssl.SSLContext | None = None
    # SchedulerProfiles belong to one release. With none named, the rights to them are optional.
    release: str | None
    allow_default_scheduler: bool
    record_decisions: bool

    @property
    def fence_owner(self) -> str:
        """The value of our fence taint. Replicas share it, and two Berths in one cluster do not."""
        # Two Berths cannot serve one schedulerName. A taint's value has at most 63 characters.
        name = min(profile.name for profile in self.config.profiles)
        return name if len(name) <= 63 else f"{name[:54]}-{zlib.crc32(name.encode()):08x}"


def election_for(spec: LeaderElection, config: Config, own_namespace: str | None) -> Election | None:
    """`own_namespace` is that of Berth's pod, if it runs in one. Raises ConfigError."""
    duration = parse_duration(spec.lease_duration, "leaderElection.leaseDuration") or 15
    deadline = parse_duration(spec.renew_deadline, "leaderElection.renewDeadline") or 10
    period = parse_duration(spec.retry_period, "leaderElection.retryPeriod") or 2
    if not spec.leader_elect:
        return None
    if duration <= deadline:
        raise ConfigError("leaderElection.leaseDuration", "must be longer than renewDeadline")
    if deadline <= 1.2 * period:
        raise ConfigError("leaderElection.renewDeadline", "must be longer than 1.2 times retryPeriod")
    names = [profile.name for profile in config.profiles]
    name = spec.resource_name or lease_name(names)
    namespace = spec.resource_namespace or own_namespace or "kube-system"
    check_name(name, "leaderElection.resourceName")
    check_name(namespace, "leaderElection.resourceNamespace")
    if (namespace, name) == ("kube-system", "kube-scheduler") and DEFAULT_SCHEDULER not in names:
        raise ConfigError(
            "leaderElection.resourceName",
            "is kube-scheduler's own Lease, and taking it would stop that scheduler; remove the field",
        )
    return Election(namespace, name, duration, deadline, period)
