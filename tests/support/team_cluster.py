"""A world whose namespaces are teams, with terse builders for their GPU pods and gangs."""

from scheduler.engine.effects import ReportFailure
from scheduler.plugins.quota.report import team_uses
from tests.support import make_node, make_pod
from tests.support.device_cluster import DeviceHarness
from tests.support.engine import GPU, TERMINATING, edited
from tests.support.gangs import LABEL, make_group
from tests.support.quotas import SHARING, make_quota


def nodes(count, gpus=8, *, start=0, **fields):
    fields = {"cpu": 64, "resources": {GPU: gpus}} | fields
    return [make_node(f"n{i}", **fields) for i in range(start, start + count)]


def quota(team, least, most=None, **fields):
    """A bare number is one of GPUs."""
    amounts = ({GPU: each} if isinstance(each, int) else each for each in (least, most))
    return make_quota(team, *amounts, **fields)


def job(name, gpus=1, *, started=None, **fields):
    """Its team is the name's first letter. `started` is a second of one day."""
    status = (
        None if started is None else {"startTime": f"2030-01-01T00:{started // 60:02}:{started % 60:02}Z"}
    )
    requests = {GPU: gpus} if gpus else {}
    return make_pod(name, namespace=name[0], requests=requests, status=status, **fields)


def jobs(prefix, count, gpus=1, **fields):
    return [job(f"{prefix}{i}", gpus, **fields) for i in range(count)]


def filling(prefix, node, count=8, gpus=1, **fields):
    """Running pods, the oldest first."""
    return [job(f"{prefix}{i}", gpus, node=node, started=i, **fields) for i in range(count)]


def gang(name, size, gpus=8, *, on=None, min_member=None, **fields):
    """The PodGroup and its members. With `on`, they run on those nodes."""
    group = edited(
        make_group(name, min_member or size, **fields.pop("spec", {})), metadata={"namespace": name[0]}
    )
    labels = {LABEL: name, **fields.pop("labels", {})}
    places = on or [None] * size
    return [group, *(job(f"{name}-{i}", gpus, labels=labels, node=n, **fields) for i, n in enumerate(places))]


class QuotaHarness(DeviceHarness):
    def __init__(self, *objects, profile=None, **options):
        self.reasons = {}
        super().__init__(*objects, profile=SHARING | (profile or {}), **options)

    def note(self, effects):
        super().note(effects)
        self.reasons |= {each.pod.name: each.reason for each in effects if isinstance(each, ReportFailure)}

    def order(self):
        """The pods newly bound, in order."""
        return list(self.settle().elements())

    def begin_evictions(self):
        """The victims' names. They are terminating afterwards."""
        self.put(*(edited(self.manifests[name], metadata=TERMINATING) for name in self.evicted))
        return sorted(self.evicted)

    def used(self, resource=GPU):
        return {name: team.used[resource] for name, team in team_uses(self.cluster).items()}
