# Waits until deploy/profiles/bin-packing.yaml is applied, and then shares one node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: packed
spec:
  replicas: 4
  selector:
    matchLabels: {app: packed}
  template:
    metadata:
      labels: {app: packed}
    spec:
      schedulerName: bin-packing
      containers:
        - name: main
          image: nginx:1.27
          resources:
            requests: {cpu: 500m, memory: 512Mi}
