{{- if .Values.dashboard.enabled -}}
{{- $name := include "berth.name" . -}}
{{- $dashboard := .Files.Get "files/dashboard.json" | fromJson -}}
{{- /* Grafana refuses two dashboards with one uid or title. */ -}}
{{- $_ := set $dashboard "uid" (printf "berth-%s" (sha256sum $name | trunc 12)) -}}
{{- $_ := set $dashboard "title" (printf "Berth (%s)" .Release.Name) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ $name }}-dashboard
  labels:
    {{- merge (include "berth.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  {{ $name }}.json: {{ toJson $dashboard | quote }}
{{- end }}
