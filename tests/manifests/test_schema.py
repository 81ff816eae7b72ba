"""The enums that are typed into the check on manifests, beside those of a real API server."""

from scheduler.manifests.schema.checks import CHOICES

# Added after the newest server that can run here.
LATER = {"V1Toleration.operator": {"Gt", "Lt"}, "V1DeviceTaint.effect": {"None"}}


def test_the_choices_are_the_api_servers(cluster):
    models = {}
    for group in ("api/v1", *(f"apis/{name}.k8s.io/v1" for name in ("resource", "scheduling", "storage"))):
        schemas = cluster.api.request("GET", f"/openapi/v3/{group}")["components"]["schemas"]
        models |= {f"V1{name.rpartition('.')[2]}": schema for name, schema in schemas.items()}
    undocumented = set()
    for model, fields in CHOICES.items():
        for field, choices in fields.items():
            schema = models[model]["properties"][field]
            if enum := schema.get("items", schema).get("enum"):
                assert set(choices) == set(enum) | LATER.get(f"{model}.{field}", set()), f"{model}.{field}"
            else:
                undocumented.add(f"{model}.{field}")
    assert undocumented == {
        "V1Container.restartPolicy",
        "V1ContainerRestartRule.action",
        "V1DeviceSubRequest.allocationMode",
        "V1ExactDeviceRequest.allocationMode",
        "V1LabelSelectorRequirement.operator",
        "V1LimitRangeItem.type",
    }
