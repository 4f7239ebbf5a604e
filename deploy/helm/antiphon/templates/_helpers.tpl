{{- define "antiphon.name" -}}
{{- ternary .Release.Name (printf "%s-antiphon" .Release.Name) (contains "antiphon" .Release.Name) | trunc 27 | trimSuffix "-" -}}
{{- end }}

{{/* Takes (list ROOT COMPONENT). */}}
{{- define "antiphon.selector" -}}
app.kubernetes.io/name: antiphon
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list ROOT COMPONENT). */}}
{{- define "antiphon.metadata" -}}
name: {{ include "antiphon.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "antiphon.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "antiphon.tag" -}}
{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* What every pod has. */}}
{{- define "antiphon.pod" -}}
enableServiceLinks: false
automountServiceAccountToken: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What every container has. Takes (list ROOT TAG). */}}
{{- define "antiphon.container" -}}
image: "{{ (first .).Values.image.repository }}:{{ last . }}"
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: data, mountPath: /data}
  - {name: cache, mountPath: /cache}
  - {name: tmp, mountPath: /tmp}
{{- end }}

{{/* Takes the name of a claim for the cache, or "". */}}
{{- define "antiphon.volumes" -}}
- {name: data, emptyDir: {}}
- {name: tmp, emptyDir: {}}
{{- if . }}
- {name: cache, persistentVolumeClaim: {claimName: {{ . | quote }}}}
{{- else }}
- {name: cache, emptyDir: {}}
{{- end }}
{{- end }}

{{/* Takes (list ROOT OPTIONAL NAME...). */}}
{{- define "antiphon.secrets" -}}
{{- range slice . 2 }}
- name: {{ . }}
  valueFrom:
    secretKeyRef: {name: {{ (first $).Values.secretName | quote }}, key: {{ . }}, optional: {{ index $ 1 }}}
{{- end }}
{{- end }}

{{/* A role's `settings` and `env`, and what its arguments refer to. */}}
{{- define "antiphon.env" -}}
- {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
- {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
{{- range $key, $value := mergeOverwrite (dict "log_format" "json" "log_level" "info") .settings }}
- name: ANTIPHON_{{ upper $key }}
  {{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
  {{- if kindIs "slice" $value }}{{ $text = join "," $value }}{{ end }}
  {{- /* Kubernetes would expand $(NAME), and turn $$ into $. */}}
  value: {{ $text | replace "$" "$$" | quote }}
{{- end }}
{{- with .env }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "antiphon.scheduling" -}}
{{- with .nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes (list ROOT COMPONENT MAX_UNAVAILABLE). */}}
{{- define "antiphon.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "antiphon.metadata" (initial .) | nindent 2 }}
spec:
  maxUnavailable: {{ last . }}
  # A pod that serves nobody must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "antiphon.selector" (initial .) | nindent 6 }}
{{- end }}
