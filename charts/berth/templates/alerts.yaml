{{- if .Values.alerts.enabled -}}
{{- /* The labels that the ServiceMonitor's targets get. */ -}}
{{- $ours := printf "{namespace=%q, job=%q}" .Release.Namespace (include "berth.name" .) -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - name: {{ include "berth.name" . }}
      rules:
        - alert: BerthNoLeader
          expr: absent(leader_election_master_status{{ $ours }} == 1)
          for: 2m
          labels:
            severity: critical
            namespace: {{ .Release.Namespace | quote }}
            job: {{ include "berth.name" . }}
          annotations:
            summary: No replica of Berth is scheduling.
            description: New pods stay Pending. The replicas' logs say why.
        - alert: BerthPodsWaiting
          expr: max by (namespace, job) (berth_oldest_pending_pod_seconds{{ $ours }}) > {{ int .Values.alerts.pendingSeconds }}
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: A pod has waited {{ "{{ $value | humanizeDuration }}" }} for a node.
            description: Its PodScheduled condition says why.
        {{- /* The second condition excludes a stream of pods that are each deferred briefly. */}}
        - alert: BerthPodsDeferred
          expr: >-
            max by (namespace, job, scheduler) (berth_deferred_pods{{ $ours }}) > 0
            and on (namespace, job) max by (namespace, job) (berth_oldest_deferred_pod_seconds{{ $ours }}) > 60
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: '{{ "{{ $value }}" }} pod(s) are deferred for scheduler {{ "{{ $labels.scheduler }}" }}.'
            description: That scheduler's Pending pods leave no headroom. Check its backlog, and that Berth can fence nodes.
        {{- if .Values.fence.enabled }}
        - alert: BerthFenceDenied
          expr: max by (namespace, job) (berth_fence_denied{{ $ours }}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The API server denied Berth's last write of a fence taint.
            description: Other schedulers can keep Berth's pods from contested nodes. The leader's log has the error.
        {{- end }}
        - alert: BerthBindErrors
          expr: >-
            sum by (namespace, job) (rate(berth_binds_total{{ trimSuffix "}" $ours }}, result="failed"}[5m]))
            / sum by (namespace, job) (rate(berth_binds_total{{ $ours }}[5m])) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: '{{ "{{ $value | humanizePercentage }}" }} of binds fail.'
            description: The pods' FailedScheduling events hold the API server's answer.
        - alert: BerthNamespaceTroubled
          expr: max by (namespace, job, reason) (berth_troubled_namespaces{{ $ours }}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Writes for the pods of {{ "{{ $value }}" }} namespace(s) are in trouble ({{ "{{ $labels.reason }}" }}).
            description: The leader's log names the namespaces. Check the admission webhooks and policies that cover their pods.
        - alert: BerthWatchStale
          expr: max by (namespace, job, instance) (berth_watch_silence_seconds{{ $ours }}) > 120
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: A watch of {{ "{{ $labels.instance }}" }} has been silent for {{ "{{ $value | humanizeDuration }}" }}.
            description: A sound watch reconnects every 30 s. The replica's log names the resource and the error.
        - alert: BerthNodesOvercommitted
          expr: max by (namespace, job) (berth_overcommitted_nodes{{ $ours }}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The pods on {{ "{{ $value }}" }} node(s) request more than the node has.
            description: Look for pods created with a nodeName, resized pods, and nodes whose allocatable has shrunk.
        - alert: BerthGangShortOfMembers
          expr: max by (namespace, job) (berth_short_gangs{{ $ours }}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: '{{ "{{ $value }}" }} gang(s) hold room while they lack members.'
            description: To find them, run kubectl get events -A --field-selector reason=GangShortOfMembers.
        {{- if include "berth.loadSources" . | fromJsonArray }}
        - alert: BerthLoadSourceDown
          expr: min by (namespace, job, source) (berth_load_source_up{{ $ours }}) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Berth cannot read node load from {{ "{{ $labels.source }}" }}.
            description: Pods are placed by their requests meanwhile. The replica's log has the error.
        {{- end }}
{{- end }}
