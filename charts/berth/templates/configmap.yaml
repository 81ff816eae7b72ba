{{- /* No name is the Lease's: kustomize would add the ConfigMap's hash to the Role's resourceNames too. */}}
{{- $pattern := printf "^%s-(config|plugins)-[0-9a-f]{10}$" (include "berth.name" .) }}
{{- $existing := list }}
{{- range (lookup "v1" "ConfigMap" .Release.Namespace "").items }}
  {{- if regexMatch $pattern .metadata.name }}{{ $existing = append $existing . }}{{ end }}
{{- end }}
{{- $maps := dict }}
{{- range include "berth.retained" (dict "root" . "candidates" $existing) | fromJsonArray }}
  {{- $_ := set $maps .metadata.name .data }}
{{- end }}
{{- range include "berth.files" . | fromJson }}{{ $_ := set $maps .name .data }}{{ end }}
{{- range $name, $data := $maps }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ $.Release.Namespace | quote }}
  name: {{ $name }}
  labels:
    {{- include "berth.labels" $ | nindent 4 }}
  {{- include "berth.pruneLast" $ | nindent 2 }}
data:
  {{- toYaml $data | nindent 2 }}
{{- /* It comes last because Helm trims a document's end, which would change the last file. */}}
immutable: true
{{- end }}
