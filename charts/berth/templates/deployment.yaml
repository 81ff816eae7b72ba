{{- $name := include "berth.name" . -}}
{{- $files := include "berth.files" . | fromJson -}}
{{- $scheme := ternary "HTTPS" "HTTP" .Values.metrics.secure -}}
{{- $tlsSecret := and .Values.metrics.secure .Values.metrics.tlsSecret -}}
{{- include "berth.refuseCollision" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- include "berth.strategy" . | nindent 4 }}
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "berth.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "berth.config" . | sha256sum) }}
        {{- with .Values.plugins }}
        {{- $_ := set $checksum "checksum/plugins" (toJson . | sha256sum) }}
        {{- end }}
        {{- merge $checksum .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | default (include "berth.priorityClass" .) | quote }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      nodeSelector:
        {{- merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with index $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- /* A soft constraint on zones leaves nodes without the label eligible. */}}
        {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $otherwise }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "berth.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: berth
          image: {{ include "berth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/berth/config.yaml
            - --release={{ .Release.Name }}
            - {{ printf "--bind-address=%s" .Values.bindAddress | quote }}
            - --port={{ .Values.port }}
            {{- if .Values.metrics.secure }}
            - --metrics-secure=true
            {{- end }}
            {{- if $tlsSecret }}
            - --tls-cert-file=/etc/berth-tls/tls.crt
            - --tls-private-key-file=/etc/berth-tls/tls.key
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- if .Values.plugins }}
            - --plugin=/etc/berth-plugins
            {{- end }}
            {{- with .Values.nodePool }}
            - --node-pool={{ . }}
            {{- end }}
            {{- if .Values.allowDefaultScheduler }}
            - --allow-default-scheduler
            {{- end }}
            {{- if not .Values.recordDecisions }}
            - --record-decisions=false
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- /* The root is read-only, and an inline client certificate is loaded through a temporary file. Every
          container has /dev/shm, whereas an emptyDir would stop a plain `kubectl drain`. */}}
          {{- $temporary := list (dict "name" "TMPDIR" "value" "/dev/shm") }}
          {{- range .Values.extraEnv }}{{ if eq .name "TMPDIR" }}{{ $temporary = list }}{{ end }}{{ end }}
          {{- range .Values.extraVolumeMounts }}{{ if eq (clean .mountPath) "/tmp" }}{{ $temporary = list }}{{ end }}{{ end }}
          {{- with concat $temporary (.Values.extraEnv | default list) }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.port }}}
          startupProbe:
            httpGet: {path: /livez, port: metrics, scheme: {{ $scheme }}}
            {{- toYaml .Values.startupProbe | nindent 12 }}
          livenessProbe:
            httpGet: {path: /livez, port: metrics, scheme: {{ $scheme }}}
            {{- toYaml .Values.livenessProbe | nindent 12 }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: {{ $scheme }}}
            {{- toYaml .Values.readinessProbe | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/berth, readOnly: true}
            {{- if .Values.plugins }}
            - {name: plugins, mountPath: /etc/berth-plugins, readOnly: true}
            {{- end }}
            {{- if $tlsSecret }}
            - {name: metrics-tls, mountPath: /etc/berth-tls, readOnly: true}
            {{- end }}
            {{- if .Values.load.prometheusSecret }}
            - {name: prometheus, mountPath: /var/run/secrets/prometheus, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- range $volume, $map := $files }}
        - name: {{ $volume }}
          configMap:
            name: {{ $map.name }}
        {{- end }}
        {{- with $tlsSecret }}
        - name: metrics-tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with .Values.load.prometheusSecret }}
        - name: prometheus
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
