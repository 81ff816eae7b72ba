{{/* The name of every object. A release's name has at most 53 characters, so this fits a label. */}}
{{- define "berth.name" -}}
{{ ternary .Release.Name (printf "berth-%s" .Release.Name) (hasPrefix "berth" .Release.Name) | replace "." "-" }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "berth.clusterMetadata" -}}
name: {{ include "berth.name" . }}
labels:
  {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{/* It ends with the labels, so that more can follow. */}}
{{- define "berth.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "berth.clusterMetadata" . }}
{{- end }}

{{- define "berth.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "berth.priorityClass" -}}
{{ include "berth.name" . }}.never-preempts
{{- end }}

{{/* Releases foo and berth-foo would have objects of one name. Renaming either would cost it its Lease. */}}
{{- define "berth.refuseCollision" -}}
{{- $name := include "berth.name" . }}
{{- with lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $name }}
  {{- $owner := dig "labels" "app.kubernetes.io/instance" $.Release.Name .metadata }}
  {{- if ne $owner $.Release.Name }}
    {{- fail (printf "release %s already has objects named %s, as release %s would; choose another release name, and set schedulerName if pods must use this one" $owner $name $.Release.Name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The ServiceAccount, ClusterRole and token Secret for reading /metrics. */}}
{{- define "berth.metricsReader" -}}
{{ include "berth.name" . }}-metrics-reader
{{- end }}
