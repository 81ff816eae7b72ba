"""ElasticQuotas, and the profile that heeds them."""

from pathlib import Path

CRD = Path(__file__).parents[2] / "charts" / "berth" / "files" / "elasticquotas.yaml"
ELASTIC_QUOTA = "scheduling.x-k8s.io/v1alpha1/ElasticQuota"
SHARING = {"plugins": {"preFilter": {"enabled": [{"name": "CapacityScheduling"}]}}}


def make_quota(namespace, least=None, most=None, *, name="quota", weight=None, created=None):
    metadata = {"name": name, "namespace": namespace}
    if weight is not None:
        metadata["annotations"] = {"berth.dev/weight": str(weight)}
    if created is not None:
        metadata["creationTimestamp"] = created
    amounts = {"min": least, "max": most}
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": metadata,
        "spec": {field: {r: str(n) for r, n in each.items()} for field, each in amounts.items() if each},
    }
