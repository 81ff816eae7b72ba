defaults:
  namespaceOptIn: {enabled: false}
  podGroups: {installCRD: false, writeVolcanoStatus: false}
  quotas: {enabled: false, installCRD: false}
cases:
- name: defaults
  values:
    strategy: {}
    startupProbe: {}
    livenessProbe: {}
    readinessProbe: {}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  probes:
    startupProbe:
      httpGet: {path: /livez, port: metrics}
      failureThreshold: 60
      periodSeconds: 2
      timeoutSeconds: 2
    livenessProbe:
      httpGet: {path: /livez, port: metrics}
      periodSeconds: 10
      timeoutSeconds: 5
    readinessProbe:
      httpGet: {path: /readyz, port: metrics}
      periodSeconds: 5
      timeoutSeconds: 5
  kinds: [ClusterRole, ClusterRoleBinding, ConfigMap, Deployment, PodDisruptionBudget, PriorityClass, Role, RoleBinding, Service, ServiceAccount]
  profiles:
  - {schedulerName: berth}
- name: all
  values:
    namespaceOptIn: {enabled: true}
    podGroups: {writeVolcanoStatus: true}
    quotas: {enabled: true, installCRD: true}
    strategy: {type: Recreate}
    startupProbe: {failureThreshold: 300}
    livenessProbe: {periodSeconds: 20}
    readinessProbe: {timeoutSeconds: 3}
  strategy: {type: Recreate}
  probes:
    startupProbe:
      httpGet: {path: /livez, port: metrics}
      failureThreshold: 300
      periodSeconds: 2
      timeoutSeconds: 2
    livenessProbe:
      httpGet: {path: /livez, port: metrics}
      periodSeconds: 20
      timeoutSeconds: 5
    readinessProbe:
      httpGet: {path: /readyz, port: metrics}
      periodSeconds: 5
      timeoutSeconds: 3
  kinds: [ClusterRole, ClusterRoleBinding, ConfigMap, CustomResourceDefinition, Deployment, MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding, PodDisruptionBudget, PriorityClass, Role, RoleBinding,
    Service, ServiceAccount]
  profiles:
  - plugins:
      preFilter:
        enabled:
        - {name: CapacityScheduling}
    schedulerName: berth
