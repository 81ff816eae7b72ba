{{/* The files that the pods mount, as JSON: by volume, the name and the data of a ConfigMap.
A name ends with a hash of the data, so an upgrade never changes what an old pod reads. */}}
{{- define "berth.files" -}}
{{- $config := dict "config.yaml" (printf "%s\n" (include "berth.config" .)) }}
{{- $files := dict }}
{{- range $volume, $data := dict "config" $config "plugins" .Values.plugins }}
  {{- if $data }}
    {{- $name := printf "%s-%s-%s" (include "berth.name" $) $volume (toJson $data | sha256sum | trunc 10) }}
    {{- $_ := set $files $volume (dict "name" $name "data" $data) }}
  {{- end }}
{{- end }}
{{- toJson $files }}
{{- end }}

{{/* The objects in .candidates that pods from before this upgrade may need, as a JSON list. .root is the top context.
Helm deletes whatever a revision omits, so these are rendered again. An upgrade that follows a finished
rollout drops the rest. "resource-policy: keep" would leave them behind even after an uninstall. */}}
{{- define "berth.retained" -}}
{{- $retained := list }}
{{- with lookup "apps/v1" "Deployment" .root.Release.Namespace (include "berth.name" .root) }}
  {{- $observed := eq (int (.status).observedGeneration) (int .metadata.generation) }}
  {{- $finished := and $observed (eq (int (.status).replicas) (int (.status).updatedReplicas)) }}
  {{- $used := list .spec.template.spec.priorityClassName }}
  {{- range .spec.template.spec.volumes }}{{ $used = append $used (.configMap).name }}{{ end }}
  {{- range compact $.candidates }}
    {{- $owned := eq (dig "annotations" "meta.helm.sh/release-name" "" .metadata) $.root.Release.Name }}
    {{- if and $owned (or (not $finished) (has .metadata.name $used)) }}{{ $retained = append $retained . }}{{ end }}
  {{- end }}
{{- end }}
{{- toJson $retained }}
{{- end }}

{{/* Argo CD has no lookup. This has it delete an old object only once the new pods are ready. */}}
{{- define "berth.pruneLast" -}}
annotations:
  argocd.argoproj.io/sync-options: PruneLast=true
{{- end }}
