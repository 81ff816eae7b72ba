{{- if .Values.fence.enabled -}}
{{ include "berth.fencePolicy" (dict "root" . "name" (include "berth.name" .) "metadata" (include "berth.clusterMetadata" .)) }}
{{- end }}
