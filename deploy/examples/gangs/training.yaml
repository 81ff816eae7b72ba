# Four workers that start together or not at all. It needs the PodGroup CRD: see docs/gangs.md.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: training
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: training
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: worker
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: "1", memory: 1Gi}
