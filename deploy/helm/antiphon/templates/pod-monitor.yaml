{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "antiphon.metadata" (list . "gateway") | nindent 2 }}
    {{- range $key, $value := .Values.podMonitor.labels }}
    {{ $key }}: {{ $value | quote }}
    {{- end }}
spec:
  # So that the job is "antiphon", as the alert rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "antiphon.selector" (list . "gateway") | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: {name: {{ .Values.secretName | quote }}, key: ANTIPHON_METRICS_KEY}
{{- end }}
