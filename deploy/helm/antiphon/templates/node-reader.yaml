{{- if .Values.gateway.udp.lookUpAddress }}
{{- $name := printf "%s-%s-node-reader" .Release.Namespace (include "antiphon.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "antiphon.metadata" (list . "gateway") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "antiphon.name" . }}-gateway
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
