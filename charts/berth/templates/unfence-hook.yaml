{{- if .Values.fence.enabled -}}
{{- /* berth.name never contains a dot, so before-hook-creation cannot delete an object of another release. */ -}}
{{- $name := printf "%s.unfence" (include "berth.name" .) -}}
{{- $metadata := include "berth.hookMetadata" (dict "root" . "name" $name "weight" 1) -}}
{{- /* A Job's name is a label value, so it has at most 63 characters. */ -}}
{{- $jobName := printf "%s-unfence-%s" (include "berth.name" . | trunc 46) (sha256sum $name | trunc 8) -}}
{{- /* Helm has deleted the release's own policy when it runs this hook. */ -}}
{{- $policyMetadata := include "berth.hookMetadata" (dict "root" . "name" $name "weight" 0) -}}
{{ include "berth.fencePolicy" (dict "root" . "name" $name "metadata" $policyMetadata "removeOnly" true) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "berth.hookLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        {{- range .Values.networkPolicy.apiServerPorts }}
        - port: {{ . }}
        {{- end }}
    {{- with .Values.networkPolicy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "berth.hookMetadata" (dict "root" . "name" $jobName "weight" 2) | nindent 2 }}
spec:
  # Less than Helm's default --timeout of 300 seconds.
  activeDeadlineSeconds: 180
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- merge (include "berth.hookLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- /* The release's own PriorityClass has been deleted by now. */}}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      nodeSelector:
        {{- merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      tolerations:
        # Every node may have a fence.
        - {key: {{ include "berth.fenceKey" . }}, operator: Exists, effect: NoSchedule}
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "affinity" }}
      {{- with index $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: berth
          image: {{ include "berth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [unfence]
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
{{- end }}
