# No image is published: build and push one, as docs/install.md shows.
image:
  repository: berth
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What pods put in spec.schedulerName. Default: the release's name.
schedulerName: ""
# KEY=VALUE. Berth then uses only nodes with this label, and tolerates the NoSchedule taint of the same text.
nodePool: ""
fence:
  # Lets Berth taint a contested node, so that other schedulers stay off it: see docs/sharing-nodes.md. It grants get and
  # patch on nodes, adds an admission policy that confines the patch to that taint, and adds an uninstall hook.
  enabled: true
namespaceOptIn:
  # Sends the new pods of namespaces labelled berth.dev/release=RELEASE to this release, and writes any nodePool
  # into them. Needs the MutatingAdmissionPolicy API: see docs/adopting.md.
  enabled: false
# Lets the configuration, or a SchedulerProfile, take the name default-scheduler.
allowDefaultScheduler: false
# Preempt through the Eviction API, which never breaks a PodDisruptionBudget. It sets DefaultPreemption's
# argument in every profile under `config`, and grants the permission.
neverViolateBudgets: false
# Annotate each pod with why its node won, for `berth explain`. See docs/explain.md.
recordDecisions: true

# Fields of a KubeSchedulerConfiguration, without apiVersion and kind. A change rolls the pods.
# A lone profile needs no schedulerName. The Lease is the release's own unless leaderElection names another.
config: {}
# Python plugins for profiles to enable, as file name: source. A change rolls the pods.
# For example: --set-file 'plugins.cheaper_node\.py=deploy/examples/plugins/cheaper_node.py'
plugins: {}

podGroups:
  # Installs the PodGroup CRD, which gangs need. Leave it off if scheduler-plugins or another release has.
  installCRD: false
  # Lets Berth keep the phase of its Volcano PodGroups. They have no status subresource, so this grants patch on all of each.
  writeVolcanoStatus: false

# Sharing the cluster between teams: see docs/quotas.md.
quotas:
  # Enables CapacityScheduling in every profile that does not disable it by name, and grants the permissions.
  enabled: false
  # Installs the ElasticQuota CRD. Leave it off if scheduler-plugins or another release has.
  installCRD: false

# Scheduling by measured load: see docs/load.md.
load:
  # Grants `list nodes.metrics.k8s.io`, for SchedulerProfiles. A profile under `config` that needs it gets it anyway.
  metricsAPI: false
  # A Secret to mount at /var/run/secrets/prometheus, for metricProvider's tokenFile and caFile.
  prometheusSecret: ""

logLevel: info
logFormat: json
# For metrics and probes. On an IPv6-only cluster, use "::".
bindAddress: 0.0.0.0
port: 10251
metrics:
  # Serves the port over TLS, and /metrics only to tokens that may `get` that URL: see docs/metrics.md.
  # false serves plain HTTP, and any pod can then read every team's quota metrics.
  secure: true
  # A Secret with tls.crt and tls.key. Default: each pod makes a self-signed certificate.
  tlsSecret: ""

replicas: 2
strategy:
  # RollingUpdate or Recreate. Default: RollingUpdate, or Recreate if config turns leader election off.
  type: ""
  rollingUpdate:
    maxSurge: 1
    maxUnavailable: 0
startupProbe:
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
livenessProbe:
  periodSeconds: 10
  timeoutSeconds: 5
readinessProbe:
  periodSeconds: 5
  timeoutSeconds: 5
# Enough for 1,000 nodes and 10,000 pods: see docs/install.md. A CPU limit would delay lease renewals.
resources:
  requests:
    cpu: 250m
    memory: 256Mi
# Default: a class of the release's own, with the highest priority that is not reserved for the system.
# It never preempts.
priorityClassName: ""
podDisruptionBudget:
  enabled: true

# Where Berth's own pods run.
nodeSelector: {}
tolerations: []
affinity: {}
# Default: over nodes, and over zones where possible.
topologySpreadConstraints: []

podLabels: {}
podAnnotations: {}
# These meet the restricted Pod Security level. On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# More rules for the ClusterRole.
extraRules: []

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # The endpoint's tlsConfig. Default: verify SERVICE.NAMESPACE.svc against ca.crt in metrics.tlsSecret,
  # or verify nothing if the certificate is self-signed.
  tlsConfig: {}
# A PrometheusRule. Needs the Prometheus Operator. docs/alerts.md says what to do about each alert.
alerts:
  enabled: false
  labels: {}
  # How long a pod may wait before BerthPodsWaiting fires.
  pendingSeconds: 900
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
networkPolicy:
  enabled: false
  # Peers that may reach the metrics port. Default: all.
  metricsFrom: []
  # The API server's ports, both on its Service and behind it.
  apiServerPorts: [443, 6443]
  extraEgress: []
# Gives lease requests the API server's leader-election priority level, so that they never queue behind binds.
flowSchema:
  enabled: false
