{{- if .Values.podGroups.installCRD }}
{{ .Files.Get "files/podgroups.yaml" }}
{{- end }}
