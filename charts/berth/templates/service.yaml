apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  # Each replica is scraped on its own, and most of all when it is not ready.
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: {{ .Values.port }}, targetPort: metrics}
  selector:
    {{- include "berth.selector" . | nindent 4 }}
