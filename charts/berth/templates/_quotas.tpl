{{/* Whether a list of plugins names CapacityScheduling. Empty if not. */}}
{{- define "berth.namesQuotas" -}}
{{- range . }}{{ if eq (toString .name) "CapacityScheduling" }}true{{ end }}{{ end }}
{{- end }}

{{/* Enables CapacityScheduling in one profile, in place, unless that has it or disables it by name. */}}
{{- define "berth.enableQuotas" -}}
{{- $plugins := .plugins | default dict }}
{{- $point := $plugins.preFilter | default dict }}
{{- $inherited := ($plugins.multiPoint).enabled }}
{{- range $point.disabled }}{{ if eq (toString .name) "*" }}{{ $inherited = list }}{{ end }}{{ end }}
{{- $named := "" }}
{{- range list $point.enabled $point.disabled $inherited ($plugins.multiPoint).disabled }}
  {{- $named = print $named (include "berth.namesQuotas" (. | default list)) }}
{{- end }}
{{- if not $named }}
  {{- $_ := set $point "enabled" (append ($point.enabled | default list) (dict "name" "CapacityScheduling")) }}
  {{- $_ := set . "plugins" (set $plugins "preFilter" $point) }}
{{- end }}
{{- end }}

{{/* Whether the release needs the permissions for quotas. Empty if not. */}}
{{- define "berth.usesQuotas" -}}
{{- if .Values.quotas.enabled }}true{{ end }}
{{- range (include "berth.config" . | fromYaml).profiles }}
  {{- range list ((.plugins).preFilter).enabled ((.plugins).multiPoint).enabled }}
    {{- include "berth.namesQuotas" (. | default list) }}
  {{- end }}
{{- end }}
{{- end }}
