"""The predicates and priorities of the old Policy file, and retired plugins, by what replaces them."""

_FIT = "NodeResourcesFit"
_SUCCESSORS = {
    _FIT: "PodFitsResources",
    f"{_FIT} with scoringStrategy.type LeastAllocated": (
        "LeastRequested LeastRequestedPriority NodeResourcesLeastAllocated"
    ),
    f"{_FIT} with scoringStrategy.type MostAllocated": (
        "MostRequested MostRequestedPriority NodeResourcesMostAllocated"
    ),
    f"{_FIT} with scoringStrategy.type RequestedToCapacityRatio": (
        "RequestedToCapacityRatio RequestedToCapacityRatioPriority"
    ),
    f"{_FIT}, NodeName, NodePorts and NodeAffinity": "GeneralPredicates",
    "NodeResourcesBalancedAllocation": "BalancedResourceAllocation",
    "NodePorts": "PodFitsHostPorts PodFitsPorts",
    "NodeName": "HostName PodFitsHost",
    "NodeAffinity": "MatchNodeSelector PodMatchNodeSelector NodeAffinityPriority",
    "NodeUnschedulable": "CheckNodeUnschedulable",
    "TaintToleration": "PodToleratesNodeTaints PodToleratesNodeNoExecuteTaints TaintTolerationPriority",
    "InterPodAffinity": "MatchInterPodAffinity InterPodAffinityPriority",
    "PodTopologySpread": "EvenPodsSpread EvenPodsSpreadPriority",
    "ImageLocality": "ImageLocalityPriority",
    "VolumeRestrictions": "NoDiskConflict",
    "VolumeBinding": "CheckVolumeBinding",
    "VolumeZone": "NoVolumeZoneConflict",
    "NodeVolumeLimits": "MaxCSIVolumeCount MaxCSIVolumeCountPred MaxCinderVolumeCount CinderLimits",
    "EBSLimits": "MaxEBSVolumeCount",
    "GCEPDLimits": "MaxGCEPDVolumeCount",
    "AzureDiskLimits": "MaxAzureDiskVolumeCount",
    "NodeConditions": "CheckNodeCondition CheckNodeMemoryPressure CheckNodeDiskPressure CheckNodePIDPressure",
    "NodeLabel": "CheckNodeLabelPresence NodeLabelPriority",
    "ServiceAffinity": "CheckServiceAffinity ServiceAntiAffinity ServiceAntiAffinityPriority",
    "SelectorSpread": "SelectorSpreadPriority ServiceSpreadingPriority DefaultPodTopologySpread",
    "NodePreferAvoidPods": "NodePreferAvoidPodsPriority",
    "no plugin: remove it": "EqualPriority ResourceLimitsPriority NodeResourceLimits",
}
SUCCESSOR_OF = {name: successor for successor, names in _SUCCESSORS.items() for name in names.split()}
