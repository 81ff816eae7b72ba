# Lands on a node in zone-b.
apiVersion: v1
kind: Pod
metadata:
  name: zone-b-only
spec:
  schedulerName: berth
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: topology.kubernetes.io/zone, operator: In, values: [zone-b]}
  containers:
    - name: main
      image: nginx:1.27
      resources:
        requests: {cpu: 100m, memory: 128Mi}
