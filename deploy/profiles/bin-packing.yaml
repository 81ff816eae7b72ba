# Fills the fullest node that fits, so that an autoscaler can remove the empty ones.
# Pods ask for it with `schedulerName: bin-packing`.
apiVersion: berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: bin-packing
spec:
  plugins:
    score:
      # Both would pull pods towards empty nodes. Spread constraints with DoNotSchedule still hold.
      disabled:
        - name: NodeResourcesBalancedAllocation
        - name: PodTopologySpread
  pluginConfig:
    - name: NodeResourcesFit
      args:
        scoringStrategy:
          type: MostAllocated
