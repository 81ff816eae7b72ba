{{- /* Some providers refuse system-cluster-critical outside kube-system. */ -}}
{{- $name := include "berth.priorityClass" . }}
{{- $existing := list (lookup "scheduling.k8s.io/v1" "PriorityClass" "" $name) }}
{{- /* Without its class, an old ReplicaSet could not replace a pod. */}}
{{- $retained := include "berth.retained" (dict "root" . "candidates" $existing) | fromJsonArray }}
{{- if or $retained (not .Values.priorityClassName) }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
  {{- include "berth.pruneLast" . | nindent 2 }}
value: 1000000000
preemptionPolicy: Never
description: For Berth's own pods.
{{- end }}
