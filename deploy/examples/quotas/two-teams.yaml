# Two teams share a cluster of 8 CPUs or more. It needs quotas to be on: see docs/quotas.md.
# Research borrows up to its max of 8 CPUs, so its ninth pod waits. On 8 CPUs, this takes two back:
#   kubectl -n serving scale deployment api --replicas=2
apiVersion: v1
kind: Namespace
metadata:
  name: research
---
apiVersion: v1
kind: Namespace
metadata:
  name: serving
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: research
  namespace: research
spec:
  min: {cpu: "4"}
  max: {cpu: "8"}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: serving
  namespace: serving
spec:
  min: {cpu: "4"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sweep
  namespace: research
spec:
  replicas: 9
  selector:
    matchLabels: {app: sweep}
  template:
    metadata:
      labels: {app: sweep}
    spec:
      schedulerName: berth
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: serving
spec:
  replicas: 0
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      schedulerName: berth
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: "1"}
