"""KubeSchedulerConfiguration: schema, defaults, validation and the plugin registry."""
