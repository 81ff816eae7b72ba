apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins: {preFilter: {enabled: [{name: CapacityScheduling}]}}
