# The PodGroup API of kubernetes-sigs/scheduler-plugins. Berth works with that project's own CRD too.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
  annotations:
    # Deleting the CRD would delete every PodGroup.
    helm.sh/resource-policy: keep
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, listKind: PodGroupList, plural: podgroups, singular: podgroup, shortNames: [pg, pgs]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Pods that are placed together or not at all. They join by the label scheduling.x-k8s.io/pod-group.
          properties:
            spec:
              type: object
              properties:
                minMember:
                  description: How many members must be placed at once.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: What must be free in the cluster before any member is placed.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                scheduleTimeoutSeconds:
                  description: How long placed members may wait for each other's volumes and Permit plugins.
                  type: integer
                  format: int32
                  minimum: 0
            status:
              type: object
              properties:
                phase: {type: string}
                running: {type: integer, format: int32}
                succeeded: {type: integer, format: int32}
                failed: {type: integer, format: int32}
                occupiedBy: {type: string}
                scheduleStartTime: {type: string, format: date-time}
