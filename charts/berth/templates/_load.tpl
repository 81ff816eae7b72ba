{{/* The types of metricProvider that the release may use, as a JSON list. */}}
{{- define "berth.loadSources" -}}
{{- $types := ternary (list "KubernetesMetricsServer") (list) .Values.load.metricsAPI }}
{{- $plugins := list "TargetLoadPacking" "LoadVariationRiskBalancing" "LowRiskOverCommitment" "NodeLoadFit" }}
{{- range $profile := (include "berth.config" . | fromYaml).profiles }}
  {{- range $point := $profile.plugins }}
    {{- range $plugin := ($point | default dict).enabled }}
      {{- if has $plugin.name $plugins }}
        {{- $type := "" }}
        {{- range $profile.pluginConfig }}
          {{- if eq (toString .name) $plugin.name }}{{ $type = ((.args).metricProvider).type }}{{ end }}
        {{- end }}
        {{- $types = append $types ($type | default "KubernetesMetricsServer") }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $types }}
{{- end }}
