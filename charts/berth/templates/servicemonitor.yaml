{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- if .Values.metrics.secure }}
{{- $reader := include "berth.metricsReader" . }}
      scheme: https
      authorization:
        credentials: {name: {{ $reader }}, key: token}
      tlsConfig:
        {{- if .Values.serviceMonitor.tlsConfig }}
        {{- toYaml .Values.serviceMonitor.tlsConfig | nindent 8 }}
        {{- else if .Values.metrics.tlsSecret }}
        ca:
          secret: {name: {{ quote .Values.metrics.tlsSecret }}, key: ca.crt}
        serverName: {{ include "berth.name" . }}.{{ .Release.Namespace }}.svc
        {{- else }}
        insecureSkipVerify: true
        {{- end }}
---
{{- /* Prometheus's own token may lack the permission, and has others that an unverified server must not get. */}}
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ $reader }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $reader }}
{{- end }}
{{- end }}
