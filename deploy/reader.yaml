# What `berth shadow`, `ui`, `status` and `explain` read. It can change nothing. Bind it to whoever runs them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-reader
rules:
  - apiGroups: [""]
    resources:
      - nodes
      - pods
      - namespaces
      - services
      - replicationcontrollers
      - persistentvolumeclaims
      - persistentvolumes
      - limitranges
    verbs: &read [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, deployments]
    verbs: *read
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: *read
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: *read
  - apiGroups:
      - storage.k8s.io
      - resource.k8s.io
      - node.k8s.io
      - metrics.k8s.io
      - scheduling.k8s.io
      - scheduling.x-k8s.io
      - scheduling.volcano.sh
      - berth.dev
    resources: ["*"]
    verbs: *read
