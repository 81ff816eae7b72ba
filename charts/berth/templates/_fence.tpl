{{/* FENCE.key in scheduler/model/taints.py. */}}
{{- define "berth.fenceKey" -}}
status-taint.cluster-autoscaler.kubernetes.io/berth-fence
{{- end }}

{{/* A ValidatingAdmissionPolicy and its binding, which confine a ServiceAccount's node updates to the fence taint.
.name names both objects and the ServiceAccount, .metadata is their metadata as YAML, and .root is the top context.
With .removeOnly, the ServiceAccount cannot add a fence. */}}
{{- define "berth.fencePolicy" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- .metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], operations: [UPDATE]}
  matchConditions:
    - name: is-service-account
      expression: request.userInfo.username == "system:serviceaccount:{{ .root.Release.Namespace }}:{{ .name }}"
  variables:
    {{- /* dyn() lets the validations iterate over field names, so they also cover fields of later Kubernetes versions. */}}
    - {name: updated, expression: dyn(object)}
    - {name: stored, expression: dyn(oldObject)}
    - {name: updatedTaints, expression: "variables.updated.spec.?taints.orValue([])"}
    - {name: storedTaints, expression: "variables.stored.spec.?taints.orValue([])"}
    - {name: fenceKey, expression: {{ include "berth.fenceKey" . | toJson | toJson }}}
  validations:
    - expression: >-
        variables.updatedTaints.filter(taint, taint.key != variables.fenceKey || taint.effect != "NoSchedule")
        == variables.storedTaints.filter(taint, taint.key != variables.fenceKey || taint.effect != "NoSchedule")
      message: Berth may change no taint except {{ include "berth.fenceKey" . }}:NoSchedule
    {{- /* The API server updates managedFields before admission. */}}
    {{- range $section, $exempt := dict "spec" "taints" "metadata" "managedFields" }}
    - expression: >-
        [variables.updated.{{ $section }}, variables.stored.{{ $section }}].all(fields, fields.all(field,
        field == "{{ $exempt }}" || variables.updated.{{ $section }}[?field] == variables.stored.{{ $section }}[?field]))
      message: Berth may not change a node's {{ $section }}{{ if eq $section "spec" }}, except for the fence taint{{ end }}
    {{- end }}
    - expression: variables.updated.?status == variables.stored.?status
      message: Berth may not change a node's status
    {{- if .removeOnly }}
    - expression: variables.updatedTaints.all(taint, taint in variables.storedTaints)
      message: Berth's uninstall hook may not add a fence
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- .metadata | nindent 2 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
{{- end }}

{{/* The metadata of a post-delete hook resource, from .name, .weight and .root. Helm creates the resources in
ascending order of .weight. The labels do not match berth.selector, which is for the replicas. */}}
{{- define "berth.hookMetadata" -}}
name: {{ .name }}
labels:
  {{- include "berth.hookLabels" .root | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ quote .weight }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{- define "berth.hookLabels" -}}
{{ set (include "berth.labels" . | fromYaml) "app.kubernetes.io/name" "berth-unfence" | toYaml }}
{{- end }}
