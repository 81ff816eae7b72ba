{{- if .Values.quotas.installCRD }}
{{ .Files.Get "files/elasticquotas.yaml" }}
{{- end }}
