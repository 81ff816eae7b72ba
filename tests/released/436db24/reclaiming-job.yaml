# A gang within its minimum, which fits only if the borrowing gang in snapshot.json is evicted.
apiVersion: batch/v1
kind: Job
metadata: {name: serve, namespace: serving}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: {berth.dev/gang-size: '2', kueue.x-k8s.io/podset-required-topology: rack}
    spec:
      schedulerName: berth
      containers:
      - name: main
        image: pause:3.10
        resources:
          requests: {nvidia.com/gpu: '4'}
          limits: {nvidia.com/gpu: '4'}
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
