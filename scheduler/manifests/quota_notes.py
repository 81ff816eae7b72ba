"""Notes for an input that has quotas which no profile enforces, or the reverse."""

from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import Profiles
from scheduler.plugins.quota.capacity_scheduling import CapacityScheduling
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA
from scheduler.plugins.quota.objects import Quota

_PLUGIN = CapacityScheduling.spec.name


def note_quota_gaps(snapshot: ClusterSnapshot, profiles: Profiles, scheduler_names: list[str]) -> None:
    """Add the notes that apply to `scheduler_names`, which may be empty."""
    missing = sorted(
        {profiles.used[name].profile for name in scheduler_names if not profiles.enforces_quotas(name)}
    )
    if snapshot.get_objects(Quota) and profiles.find_quota_profile() is None:
        which = f"profile {' and '.join(missing)} lacks" if missing else "no profile has"
        snapshot.add_note_once(
            f"The ElasticQuotas have no effect, since {which} the plugin {_PLUGIN}. "
            "--config can supply a profile that has it."
        )
    elif snapshot.get_objects(Quota) and missing:
        snapshot.add_note_once(
            f"Profile {' and '.join(missing)} lacks the plugin {_PLUGIN}, so no ElasticQuota limits its pods."
        )
    if snapshot.was_denied(ELASTIC_QUOTA) and profiles.find_quota_profile() is not None:
        snapshot.add_note_once(
            f"Teams may be judged wrongly, since {ELASTIC_QUOTA.plural} could not be listed."
        )
