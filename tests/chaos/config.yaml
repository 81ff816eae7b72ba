apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
# So that a run comes to rest soon after its fault.
podMaxBackoffSeconds: 1
