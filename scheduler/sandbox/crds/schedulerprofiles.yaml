apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulerprofiles.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: SchedulerProfile
    plural: schedulerprofiles
    singular: schedulerprofile
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Scheduler, type: string, jsonPath: .status.schedulerName}
        - {name: Release, type: string, jsonPath: '.metadata.labels.berth\.dev/release'}
        - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].message'}
      schema:
        openAPIV3Schema:
          description: >-
            A scheduler name and its plugins, served without a restart by the Berth release that the label
            berth.dev/release names. With no label, that is the release named berth.
          type: object
          properties:
            spec:
              description: >-
                One profile of a KubeSchedulerConfiguration: schedulerName (by default the object's name),
                plugins and pluginConfig. Berth checks it, and reports in the Accepted condition.
              type: object
              # Pruning would drop a misspelt field in silence.
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                schedulerName:
                  description: The name being served. Absent if no spec has been accepted.
                  type: string
                acceptedSpec:
                  description: The spec being served, as JSON. After a bad edit it is the last good one.
                  type: string
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
