# The ElasticQuota API of kubernetes-sigs/scheduler-plugins, with status.warnings added.
# Berth works with that project's own CRD too.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: elasticquotas.scheduling.x-k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes-sigs/scheduler-plugins/pull/52
    # Deleting the CRD would delete every ElasticQuota.
    helm.sh/resource-policy: keep
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: ElasticQuota
    listKind: ElasticQuotaList
    plural: elasticquotas
    singular: elasticquota
    shortNames: [eq, eqs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Used, type: string, jsonPath: .status.used}
        - {name: Min, type: string, jsonPath: .spec.min}
        - {name: Max, type: string, jsonPath: .spec.max}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Warning, type: string, jsonPath: ".status.warnings[0]"}
      schema:
        openAPIV3Schema:
          type: object
          description: A namespace's share of the cluster. The annotation berth.dev/weight weighs its borrowing.
          properties:
            spec:
              type: object
              properties:
                min:
                  description: What the namespace is guaranteed. Others may borrow it while it is idle.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                max:
                  description: What the namespace may use at most. A resource that is left out has no limit.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
            status:
              type: object
              properties:
                used:
                  description: What the namespace's placed and nominated pods request.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                warnings:
                  description: What is wrong with this quota, and what Berth makes of it.
                  type: array
                  items: {type: string}
