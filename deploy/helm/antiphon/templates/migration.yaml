{{- if .Values.migration.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "antiphon.metadata" (list . "migrate") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "antiphon.selector" (list . "migrate") | nindent 8 }}
    spec:
      {{- include "antiphon.pod" . | nindent 6 }}
      {{- include "antiphon.scheduling" .Values.gateway | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          {{- include "antiphon.container" (list . (include "antiphon.tag" .)) | nindent 10 }}
          args: [migrate]
          env:
            {{- include "antiphon.secrets" (list . false "ANTIPHON_DATABASE_URL") | nindent 12 }}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
      volumes:
        {{- include "antiphon.volumes" "" | nindent 8 }}
{{- end }}
