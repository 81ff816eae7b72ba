# berth run --plugin deploy/examples/plugins --config deploy/examples/plugins/config.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          - {name: CheaperNode, weight: 3}
          - {name: StartLimit}
    pluginConfig:
      - name: CheaperNode
        args: {priceLabel: example.com/hourly-price, per: cpu}
      - name: StartLimit
        args: {maxStarting: 3, timeoutSeconds: 60}
