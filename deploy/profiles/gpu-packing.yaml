# Keeps free GPUs usable: beside enough CPU and memory, and on whole nodes for the pods that need them.
# Pods ask for it with `schedulerName: gpu-packing`. See docs/packing.md.
apiVersion: berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: gpu-packing
spec:
  plugins:
    score:
      enabled:
        - name: LeastFragmentation
      # They pull other ways. NodeResourcesFit and PodTopologySpread still filter.
      disabled:
        - name: NodeResourcesFit
        - name: NodeResourcesBalancedAllocation
        - name: PodTopologySpread
  pluginConfig:
    - name: LeastFragmentation
      args:
        resource: nvidia.com/gpu
