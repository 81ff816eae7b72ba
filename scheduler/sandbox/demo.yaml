# The demo's workloads. The cluster they run on is in demo.py.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {demo/wants: even spread over zones}
spec:
  replicas: 6
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      schedulerName: berth
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: web
          image: nginx:1.27
          resources:
            requests: {cpu: 500m, memory: 512Mi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  annotations: {demo/wants: SSD; one replica per node}
spec:
  replicas: 2
  serviceName: db
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      schedulerName: berth
      nodeSelector: {disk: ssd}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: db}
      containers:
        - name: db
          image: postgres:17
          resources:
            requests: {cpu: "2", memory: 8Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: train
  labels: {app: train}
  annotations: {demo/wants: 2 GPUs; tolerates the taint}
spec:
  schedulerName: berth
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  containers:
    - name: train
      image: pytorch/pytorch:2.5.1
      resources:
        requests: {cpu: "4", memory: 16Gi}
        limits: {nvidia.com/gpu: "2"}
---
apiVersion: v1
kind: Pod
metadata:
  name: report
  labels: {app: report}
  annotations: {demo/wants: 12 CPUs; no toleration}
spec:
  schedulerName: berth
  containers:
    - name: report
      image: python:3.13
      resources:
        requests: {cpu: "12", memory: 4Gi}
