{{- $gateway := .Values.gateway }}
{{- $image := list . (include "antiphon.tag" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "antiphon.metadata" (list . "gateway") | nindent 2 }}
spec:
  replicas: {{ $gateway.replicas }}
  # A new pod may have to wait for the old one's ports.
  progressDeadlineSeconds: {{ add $gateway.drainSeconds 600 }}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ $gateway.maxUnavailable }}}
  selector:
    matchLabels:
      {{- include "antiphon.selector" (list . "gateway") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "antiphon.selector" (list . "gateway") | nindent 8 }}
      annotations: {{ toJson $gateway.podAnnotations }}
    spec:
      {{- include "antiphon.pod" . | nindent 6 }}
      {{- include "antiphon.scheduling" $gateway | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $gateway.drainSeconds 20 }}
      {{- if $gateway.udp.lookUpAddress }}
      serviceAccountName: {{ include "antiphon.name" . }}-gateway
      initContainers:
        - name: advertise
          {{- include "antiphon.container" $image | nindent 10 }}
            - {name: account, mountPath: /account, readOnly: true}
          command:
            - python
            - -c
            - |
              {{- .Files.Get "files/advertise.py" | trim | nindent 14 }}
          args: [/account, /data/advertise.toml]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          resources: {{ toJson $gateway.resources }}
      {{- end }}
      containers:
        - name: gateway
          {{- include "antiphon.container" $image | nindent 10 }}
          args:
            - gateway
            - --id=$(POD_NAME)
            - --region={{ .Values.region }}
            - --host=0.0.0.0
            - --port=8000
            - --peer-port=8200
            - --address=$(POD_IP)
            - --udp-port={{ $gateway.udp.port }}
            - --media={{ $gateway.media }}
            - --stop-grace={{ $gateway.drainSeconds }}
            {{- if $gateway.udp.lookUpAddress }}
            - --config=/data/advertise.toml
            {{- else }}
            - --advertise=$(HOST_IP)
            {{- end }}
            {{- with .Values.spillOver }}
            - --spill
            {{- toYaml . | nindent 12 }}
            {{- end }}
            - --models
            {{- toYaml $gateway.models | nindent 12 }}
          envFrom:
            - secretRef: {name: {{ .Values.secretName | quote }}}
          env:
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            {{- $settings := mergeOverwrite (dict "tls" "proxy") $gateway.settings }}
            {{- include "antiphon.env" (dict "settings" $settings "env" $gateway.env) | nindent 12 }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: peer, containerPort: 8200}
            {{- range $index := until (int $gateway.media) }}
            {{- $port := add $gateway.udp.port $index }}
            - {name: media-{{ $index }}, protocol: UDP, containerPort: {{ $port }}, hostPort: {{ $port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Not /health/ready: a full fleet must still answer REST, and say that it is full.
          readinessProbe:
            httpGet: {path: /health/serving, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          # Patient, since calls go on while api is down and would end with the pod.
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 5
            failureThreshold: 12
          lifecycle:
            # SIGTERM starts the drain. Load balancers first get time to send new calls elsewhere.
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson $gateway.resources }}
      volumes:
        {{- include "antiphon.volumes" "" | nindent 8 }}
        {{- if $gateway.udp.lookUpAddress }}
        # For the first container alone.
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 600}
              - configMap: {name: kube-root-ca.crt}
        {{- end }}
---
{{ include "antiphon.budget" (list . "gateway" $gateway.maxUnavailable) }}
