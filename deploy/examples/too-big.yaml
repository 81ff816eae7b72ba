# Stays Pending in the sandbox, whose nodes have 4 CPUs. `kubectl describe pod too-big` says why.
apiVersion: v1
kind: Pod
metadata:
  name: too-big
spec:
  schedulerName: berth
  containers:
    - name: main
      image: nginx:1.27
      resources:
        requests: {cpu: "64"}
