{{/* The KubeSchedulerConfiguration: .Values.config, with what the other values imply filled in. */}}
{{- define "berth.config" -}}
{{- $config := deepCopy (.Values.config | default dict) }}
{{- $_ := set $config "apiVersion" "kubescheduler.config.k8s.io/v1" }}
{{- $_ := set $config "kind" "KubeSchedulerConfiguration" }}
{{- $_ := set $config "leaderElection" (include "berth.election" . | fromYaml) }}
{{- $_ := set $config "profiles" ($config.profiles | default (list dict)) }}
{{- $names := list }}
{{- range $i, $profile := $config.profiles }}
  {{- if not .schedulerName }}
    {{- if gt (len $config.profiles) 1 }}
      {{- fail (printf "config.profiles[%d].schedulerName is required when there are several profiles" $i) }}
    {{- end }}
    {{- $_ := set . "schedulerName" ($.Values.schedulerName | default $.Release.Name) }}
  {{- end }}
  {{- $names = append $names .schedulerName }}
  {{- if $.Values.neverViolateBudgets }}{{ include "berth.keepBudgets" . }}{{ end }}
  {{- if $.Values.quotas.enabled }}{{ include "berth.enableQuotas" . }}{{ end }}
{{- end }}
{{- if and .Values.schedulerName (not (has .Values.schedulerName $names)) }}
  {{- fail (printf "schedulerName is %s, but no profile in config.profiles has that name" .Values.schedulerName) }}
{{- end }}
{{- if and (has "default-scheduler" $names) (not .Values.allowDefaultScheduler) }}
  {{- fail "the name default-scheduler needs allowDefaultScheduler=true; read docs/install.md first" }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{- define "berth.election" -}}
{{- $election := deepCopy (dig "leaderElection" dict (.Values.config | default dict)) }}
{{- $_ := set $election "leaderElect" (dig "leaderElect" true $election) }}
{{- $_ := set $election "resourceName" ($election.resourceName | default (include "berth.name" .)) }}
{{- $_ := set $election "resourceNamespace" ($election.resourceNamespace | default .Release.Namespace) }}
{{- if and (not $election.leaderElect) (gt (int .Values.replicas) 1) }}
  {{- fail "config.leaderElection.leaderElect=false needs replicas=1, or the replicas would overfill nodes" }}
{{- end }}
{{- range .Values.extraArgs }}
  {{- if regexMatch "^--leader-elect($|=|-resource-name)" . }}
    {{- fail (printf "extraArgs has %s; set config.leaderElection, which the rollout and the Role follow" .) }}
  {{- end }}
{{- end }}
{{- toYaml $election }}
{{- end }}

{{/* Sets neverViolateBudgets in one profile, in place, and keeps DefaultPreemption's other arguments. */}}
{{- define "berth.keepBudgets" -}}
{{- $entry := dict "name" "DefaultPreemption" }}
{{- $others := list }}
{{- range .pluginConfig }}
  {{- if eq (toString .name) "DefaultPreemption" }}{{ $entry = . }}{{ else }}{{ $others = append $others . }}{{ end }}
{{- end }}
{{- $_ := set $entry "args" (set ($entry.args | default dict) "neverViolateBudgets" true) }}
{{- $_ := set . "pluginConfig" (append $others $entry) }}
{{- end }}

{{/* The profile that takes the pods of labelled namespaces. */}}
{{- define "berth.optInScheduler" -}}
{{ .Values.schedulerName | default (first (include "berth.config" . | fromYaml).profiles).schedulerName }}
{{- end }}

{{/* The Deployment's strategy. Without leader election, two pods must never overlap. */}}
{{- define "berth.strategy" -}}
{{- $elects := (include "berth.election" . | fromYaml).leaderElect }}
{{- $type := .Values.strategy.type | default (ternary "RollingUpdate" "Recreate" $elects) -}}
type: {{ $type }}
{{- if eq $type "RollingUpdate" }}
  {{- if not $elects }}
    {{- fail "config.leaderElection.leaderElect=false needs strategy.type=Recreate, or two pods would overfill nodes" }}
  {{- end }}
  {{- $limits := .Values.strategy.rollingUpdate }}
  {{- if regexMatch "^0+%?0+%?$" (printf "%v%v" $limits.maxUnavailable $limits.maxSurge) }}
    {{- fail "strategy.rollingUpdate.maxSurge=0 needs a maxUnavailable above 0" }}
  {{- end }}
rollingUpdate: {{ toJson $limits }}
{{- end }}
{{- end }}
