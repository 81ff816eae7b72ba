# Places pods by what nodes use, as metrics-server reports it. Needs the chart's load.metricsAPI=true.
# Pods ask for it with `schedulerName: real-load`. See docs/load.md.
apiVersion: berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: real-load
spec:
  plugins:
    score:
      enabled:
        - name: LoadVariationRiskBalancing
          weight: 2
      # Both go by requests. NodeResourcesFit still filters.
      disabled:
        - name: NodeResourcesFit
        - name: NodeResourcesBalancedAllocation
    # To refuse nodes that are over 90% used, add this. An autoscaler adds no node for a pod that it refuses.
    # filter:
    #   enabled:
    #     - name: NodeLoadFit
