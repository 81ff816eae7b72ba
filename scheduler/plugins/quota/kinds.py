"""scheduler-plugins' ElasticQuota. A cluster may lack it, and only a role with quotas on need grant it."""

from scheduler.model.changes import Change
from scheduler.model.kind import Kind, keep
from scheduler.plugins.quota import objects

ELASTIC_QUOTA = Kind(
    "scheduling.x-k8s.io/v1alpha1",
    "ElasticQuota",
    "elasticquotas",
    True,
    wire=objects.WireQuota,
    convert=objects.quota_from_wire,
    model=objects.Quota,
    wakes=Change.QUOTA,
    verbs=(("get", ""), ("patch", "status")),
    on_demand=True,
    snapshot=keep(spec=keep("min max")),
    annotations=(objects.WEIGHT,),
    schema={"spec": {"min": "Dict[str, quantity]", "max": "Dict[str, quantity]"}, "status": "object"},
)
