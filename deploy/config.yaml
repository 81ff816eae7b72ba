# Generated from charts/berth by `make manifests`.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceName: berth
  resourceNamespace: berth-system
profiles:
- schedulerName: berth
