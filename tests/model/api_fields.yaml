# Every field that can be reached from a Pod, a Node or a storage object through fields that are read.
#   read: it bears on placement, and Berth follows it.
#   refused: a pod that sets it stays Pending, and is told why.
#   irrelevant: neither it nor any of its parts changes where Berth may put a pod.
V1Pod:
  read: metadata spec status
  irrelevant: apiVersion kind
V1ObjectMeta:
  read: annotations creationTimestamp deletionTimestamp generation labels name namespace ownerReferences
    resourceVersion uid
  irrelevant: deletionGracePeriodSeconds finalizers generateName managedFields selfLink
V1OwnerReference:
  read: apiVersion controller kind name uid
  irrelevant: blockOwnerDeletion
V1PodSpec:
  # Admission turns priorityClassName and runtimeClassName into fields that are read. A new pod has no
  # ephemeral containers.
  read: activeDeadlineSeconds affinity containers hostNetwork hostUsers initContainers nodeName nodeSelector
    overhead preemptionPolicy priority resourceClaims resources schedulerName schedulingGates tolerations
    topologySpreadConstraints volumes
  refused: schedulingGroup
  irrelevant: automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks
    ephemeralContainers evictionResponders hostAliases hostIPC hostPID hostname hostnameOverride
    imagePullSecrets os priorityClassName readinessGates restartPolicy runtimeClassName securityContext
    serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain
    terminationGracePeriodSeconds
V1Affinity:
  read: nodeAffinity podAffinity podAntiAffinity
V1NodeAffinity:
  read: preferredDuringSchedulingIgnoredDuringExecution requiredDuringSchedulingIgnoredDuringExecution
V1PreferredSchedulingTerm:
  read: preference weight
V1NodeSelectorTerm:
  read: matchExpressions matchFields
V1NodeSelectorRequirement:
  read: key operator values
V1NodeSelector:
  read: nodeSelectorTerms
V1PodAffinity:
  read: preferredDuringSchedulingIgnoredDuringExecution requiredDuringSchedulingIgnoredDuringExecution
V1WeightedPodAffinityTerm:
  read: podAffinityTerm weight
V1PodAffinityTerm:
  # The API server merges the label keys into labelSelector.
  read: labelSelector namespaceSelector namespaces topologyKey
  irrelevant: matchLabelKeys mismatchLabelKeys
V1LabelSelector:
  read: matchExpressions matchLabels
V1LabelSelectorRequirement:
  read: key operator values
V1PodAntiAffinity:
  read: preferredDuringSchedulingIgnoredDuringExecution requiredDuringSchedulingIgnoredDuringExecution
V1Container:
  read: image name ports resources restartPolicy restartPolicyRules volumeMounts
  irrelevant: args command env envFrom imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy
    securityContext startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty
    volumeDevices workingDir
V1ContainerPort:
  read: hostIP hostPort protocol
  irrelevant: containerPort name
V1ResourceRequirements:
  read: limits requests
  irrelevant: claims
V1ContainerRestartRule:
  read: action
  irrelevant: exitCodes
V1VolumeMount:
  read: bindMountOptions
  irrelevant: mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr
V1PodSchedulingGate:
  read: name
V1Toleration:
  read: effect key operator value
  irrelevant: tolerationSeconds
V1TopologySpreadConstraint:
  read: labelSelector matchLabelKeys maxSkew minDomains nodeAffinityPolicy nodeTaintsPolicy topologyKey
    whenUnsatisfiable
V1Volume:
  # kube-scheduler counts no inline csi volume. An image volume sways only a score, and not in 1.34.
  read: awsElasticBlockStore azureDisk cinder emptyDir ephemeral gcePersistentDisk hostPath iscsi name
    persistentVolumeClaim portworxVolume rbd
  irrelevant: azureFile cephfs configMap csi downwardAPI fc flexVolume flocker gitRepo glusterfs
    image nfs photonPersistentDisk projected quobyte scaleIO secret storageos vsphereVolume
V1EmptyDirVolumeSource:
  read: medium
  irrelevant: mode sizeLimit
V1HostPathVolumeSource:
  irrelevant: path type
V1AWSElasticBlockStoreVolumeSource:
  read: readOnly volumeID
  irrelevant: fsType partition
V1AzureDiskVolumeSource:
  read: diskURI readOnly
  irrelevant: cachingMode diskName fsType kind
V1CinderVolumeSource:
  read: readOnly volumeID
  irrelevant: fsType secretRef
V1EphemeralVolumeSource:
  # The claim that a controller makes from the template is read.
  irrelevant: volumeClaimTemplate
V1GCEPersistentDiskVolumeSource:
  read: pdName readOnly
  irrelevant: fsType partition
V1ISCSIVolumeSource:
  read: iqn readOnly
  irrelevant: chapAuthDiscovery chapAuthSession fsType initiatorName iscsiInterface lun portals secretRef
    targetPortal
V1PersistentVolumeClaimVolumeSource:
  read: claimName
  irrelevant: readOnly
V1PortworxVolumeSource:
  read: readOnly volumeID
  irrelevant: fsType
V1RBDVolumeSource:
  read: image monitors pool readOnly
  irrelevant: fsType keyring secretRef user
V1PodStatus:
  # A known gap: nodeAllocatableResourceClaimStatuses, which is alpha, tells of CPU and memory that devices use.
  read: allocatedResources conditions containerStatuses extendedResourceClaimStatus initContainerStatuses
    nominatedNodeName phase resourceClaimStatuses resources startTime
  irrelevant: ephemeralContainerStatuses hostIP hostIPs message nodeAllocatableResourceClaimStatuses
    observedGeneration podIP podIPs qosClass reason resize volumeHealth
V1PodResourceClaim:
  read: name resourceClaimName resourceClaimTemplateName
V1PodResourceClaimStatus:
  read: name resourceClaimName
V1PodExtendedResourceClaimStatus:
  read: requestMappings resourceClaimName
V1ContainerExtendedResourceRequest:
  read: resourceName
  irrelevant: containerName requestName
V1PodCondition:
  read: message observedGeneration reason status type
  irrelevant: lastProbeTime lastTransitionTime
V1ContainerStatus:
  read: allocatedResources name resources
  irrelevant: allocatedResourcesStatus containerID image imageID lastState ready restartCount started state
    stopSignal user volumeMounts
V1Node:
  read: metadata spec status
  irrelevant: apiVersion kind
V1NodeSpec:
  # podPreemptionPolicy is about preempting for a resize, which Berth does not do.
  read: taints unschedulable
  irrelevant: configSource externalID podCIDR podCIDRs podPreemptionPolicy providerID
V1Taint:
  read: effect key value
  irrelevant: timeAdded
V1NodeStatus:
  read: allocatable capacity conditions declaredFeatures images
  irrelevant: addresses config daemonEndpoints features nodeInfo phase runtimeHandlers volumesAttached
    volumesInUse
V1NodeCondition:
  read: status type
  irrelevant: lastHeartbeatTime lastTransitionTime message reason
V1ContainerImage:
  read: names sizeBytes
V1PersistentVolumeClaim:
  read: metadata spec status
  irrelevant: apiVersion kind
V1PersistentVolumeClaimSpec:
  read: accessModes resources selector storageClassName volumeAttributesClassName volumeMode volumeName
  irrelevant: dataSource dataSourceRef
V1VolumeResourceRequirements:
  read: requests
  irrelevant: limits
V1PersistentVolumeClaimStatus:
  read: phase
  irrelevant: accessModes allocatedResourceStatuses allocatedResources capacity conditions
    currentVolumeAttributesClassName healthStatus modifyVolumeStatus
V1PersistentVolume:
  read: metadata spec status
  irrelevant: apiVersion kind
V1PersistentVolumeSpec:
  read: accessModes awsElasticBlockStore azureDisk capacity cinder claimRef csi gcePersistentDisk iscsi
    nodeAffinity portworxVolume rbd storageClassName volumeAttributesClassName volumeMode
  irrelevant: azureFile cephfs fc flexVolume flocker glusterfs hostPath local mountOptions nfs
    persistentVolumeReclaimPolicy photonPersistentDisk quobyte scaleIO storageos vsphereVolume
V1CinderPersistentVolumeSource:
  read: readOnly volumeID
  irrelevant: fsType secretRef
V1ObjectReference:
  read: name namespace uid
  irrelevant: apiVersion fieldPath kind resourceVersion
V1CSIPersistentVolumeSource:
  read: driver volumeHandle
  irrelevant: controllerExpandSecretRef controllerPublishSecretRef fsType nodeExpandSecretRef
    nodePublishSecretRef nodeStageSecretRef readOnly volumeAttributes
V1ISCSIPersistentVolumeSource:
  read: iqn readOnly
  irrelevant: chapAuthDiscovery chapAuthSession fsType initiatorName iscsiInterface lun portals secretRef
    targetPortal
V1VolumeNodeAffinity:
  read: required
V1RBDPersistentVolumeSource:
  read: image monitors pool readOnly
  irrelevant: fsType keyring secretRef user
V1PersistentVolumeStatus:
  read: phase
  irrelevant: lastPhaseTransitionTime message reason
V1StorageClass:
  read: allowedTopologies metadata provisioner volumeBindingMode
  irrelevant: allowVolumeExpansion apiVersion kind mountOptions parameters reclaimPolicy
V1TopologySelectorTerm:
  read: matchLabelExpressions
V1TopologySelectorLabelRequirement:
  read: key values
V1CSINode:
  read: metadata spec
  irrelevant: apiVersion kind status
V1CSINodeSpec:
  read: drivers
V1CSINodeDriver:
  read: allocatable name
  irrelevant: nodeID topologyKeys
V1VolumeNodeResources:
  read: count
V1CSIDriver:
  read: metadata spec
  irrelevant: apiVersion kind
V1CSIDriverSpec:
  read: preventPodSchedulingIfMissing storageCapacity
  irrelevant: attachRequired fsGroupPolicy nodeAllocatableUpdatePeriodSeconds podInfoOnMount requiresRepublish
    seLinuxMount serviceAccountTokenInSecrets tokenRequests volumeLifecycleModes
V1CSIStorageCapacity:
  read: capacity maximumVolumeSize metadata nodeTopology storageClassName
  irrelevant: apiVersion kind
V1VolumeAttachment:
  read: metadata spec
  irrelevant: apiVersion kind status
V1VolumeAttachmentSpec:
  read: attacher nodeName source
V1VolumeAttachmentSource:
  read: persistentVolumeName
  irrelevant: inlineVolumeSpec
