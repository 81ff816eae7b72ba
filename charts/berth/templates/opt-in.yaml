{{- if .Values.namespaceOptIn.enabled }}
{{- $api := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
  {{- if $.Capabilities.APIVersions.Has (printf "%s/MutatingAdmissionPolicy" .) }}{{ $api = . }}{{ end }}
{{- end }}
{{- if not $api }}
  {{- fail "namespaceOptIn.enabled needs the MutatingAdmissionPolicy API, which this cluster does not serve. docs/adopting.md says how to turn it on, and gives a kustomize patch to use instead. With helm template, add --api-versions admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" }}
{{- end }}
{{- /* The policy works even if Berth refuses the pool, and a bad label would make every pod invalid. */}}
{{- $word := "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?" }}
{{- $part := "[a-z0-9]([-a-z0-9]*[a-z0-9])?" }}
{{- $pool := .Values.nodePool | default "" }}
{{- $label := printf "^(%s(\\.%s)*/)?%s=(%s)?$" $part $part $word $word }}
{{- if and $pool (or (not (regexMatch $label $pool)) (regexMatch "^[^/]{254,}/" $pool)) }}
  {{- fail (printf "nodePool is %s, which is not a valid label" $pool) }}
{{- end -}}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
spec:
  # A pod that the policy fails on stays with the default scheduler.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  {{- /* Values enter CEL only as JSON strings, which it reads as literals. The second toJson is for YAML. */}}
  {{- $key := splitList "=" $pool | first | toJson }}
  {{- $value := splitList "=" $pool | last | toJson }}
  matchConditions:
    - name: names-no-scheduler
      expression: object.spec.?schedulerName.orValue("") in ["", "default-scheduler"]
    - name: names-no-node
      expression: object.spec.?nodeName.orValue("") == ""
    - name: not-of-a-daemonset
      expression: '!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "DaemonSet")'
    {{- if $pool }}
    - name: selects-no-other-pool
      expression: {{ printf "object.spec.?nodeSelector[?%s].orValue(%s) == %s" $key $value $value | toJson }}
    {{- end }}
  variables:
    - {name: scheduler, expression: {{ include "berth.optInScheduler" . | toJson | toJson }}}
    {{- if $pool }}
    - {name: key, expression: {{ toJson $key }}}
    - {name: value, expression: {{ toJson $value }}}
    - name: toleration
      expression: '{"key": variables.key, "operator": "Equal", "value": variables.value, "effect": "NoSchedule"}'
    - name: tolerates
      expression: >-
        object.spec.?tolerations.orValue([]).exists(each, each.?key.orValue("") == variables.key
        && each.?value.orValue("") == variables.value && each.?effect.orValue("") == "NoSchedule")
    {{- end }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "add", path: "/spec/schedulerName", value: variables.scheduler}]
          {{- if $pool }}
          + (has(object.spec.nodeSelector) ? [] : [JSONPatch{op: "add", path: "/spec/nodeSelector", value: {}}])
          + [JSONPatch{op: "add", path: "/spec/nodeSelector/" + jsonpatch.escapeKey(variables.key), value: variables.value}]
          + (has(object.spec.tolerations) ? [] : [JSONPatch{op: "add", path: "/spec/tolerations", value: []}])
          + (variables.tolerates ? [] : [JSONPatch{op: "add", path: "/spec/tolerations/-", value: variables.toleration}])
          {{- end }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "berth.name" . }}
  matchResources:
    namespaceSelector:
      matchLabels:
        berth.dev/release: {{ .Release.Name | quote }}
      # Berth cannot place its own first pod.
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace | quote }}]}
{{- end }}
