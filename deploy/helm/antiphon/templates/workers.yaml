{{- range $name, $given := .Values.workers }}
{{- if kindIs "map" $given }}
{{- $pool := mergeOverwrite (deepCopy $.Values.workerDefaults) $given }}
{{- $component := printf "worker-%s" $name }}
{{- $tag := $pool.imageTag | default (print (include "antiphon.tag" $) (ternary "-cuda" "" (gt (int $pool.gpus) 0))) }}
{{- if $pool.gpus }}
{{- $_ := mergeOverwrite $pool.resources (dict "limits" (dict "nvidia.com/gpu" $pool.gpus)) }}
{{- $_ := set $pool "settings" (mergeOverwrite (dict "device" "cuda") $pool.settings) }}
{{- $_ := set $pool "tolerations" (append $pool.tolerations (dict "key" "nvidia.com/gpu" "operator" "Exists")) }}
{{- end }}
{{- if not (has (first $pool.models) $.Values.gateway.models) }}
{{- fail (printf "workers.%s serves %s, which gateway.models must list too" $name (first $pool.models)) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "antiphon.metadata" (list $ $component) | nindent 2 }}
spec:
  {{- if not $pool.autoscaling.enabled }}
  replicas: {{ $pool.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ add $pool.startSeconds $pool.drainSeconds 60 }}
  # Time for every gateway to link to a new worker, before an old one's calls need it.
  minReadySeconds: 5
  strategy:
    rollingUpdate:
      maxSurge: {{ $pool.maxSurge }}
      maxUnavailable: {{ if $pool.maxSurge }}0{{ else }}{{ $pool.maxUnavailable }}{{ end }}
  selector:
    matchLabels:
      {{- include "antiphon.selector" (list $ $component) | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "antiphon.selector" (list $ $component) | nindent 8 }}
      annotations: {{ toJson $pool.podAnnotations }}
    spec:
      {{- include "antiphon.pod" $ | nindent 6 }}
      {{- include "antiphon.scheduling" $pool | nindent 6 }}
      {{- with $pool.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      # SIGTERM is the drain hook: the worker hands its calls over, and exits once it is empty.
      terminationGracePeriodSeconds: {{ add $pool.drainSeconds 15 }}
      containers:
        - name: worker
          {{- include "antiphon.container" (list $ $tag) | nindent 10 }}
          args:
            - worker
            - --id=$(POD_NAME)
            - --region={{ $.Values.region }}
            - --engine-version={{ $pool.version | default (trimSuffix "-cuda" $tag) }}
            - --host=0.0.0.0
            - --port=8100
            - --probe-port=8101
            - --address=$(POD_IP)
            - --capacity={{ $pool.capacity }}
            - --stop-grace={{ $pool.drainSeconds }}
            - --models
            {{- toYaml $pool.models | nindent 12 }}
          env:
            {{- include "antiphon.secrets" (list $ false "ANTIPHON_DATABASE_URL" "ANTIPHON_LINK_SECRET") | nindent 12 }}
            {{- include "antiphon.secrets" (list $ true "ANTIPHON_LANGUAGE_MODEL_KEY" "HF_TOKEN") | nindent 12 }}
            {{- include "antiphon.env" $pool | nindent 12 }}
          ports:
            - {name: link, containerPort: 8100}
            - {name: probe, containerPort: 8101}
          startupProbe:
            httpGet: {path: /health/ready, port: probe}
            periodSeconds: 5
            failureThreshold: {{ add1 (div $pool.startSeconds 5) }}
          readinessProbe:
            httpGet: {path: /health/ready, port: probe}
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /health/live, port: probe}
            timeoutSeconds: 5
          resources: {{ toJson $pool.resources }}
      volumes:
        {{- include "antiphon.volumes" $pool.cacheClaim | nindent 8 }}
---
{{ include "antiphon.budget" (list $ $component $pool.maxUnavailable) }}
{{- if $pool.autoscaling.enabled }}
---
{{ include "antiphon.scaling" (list $ $component $pool) }}
{{- end }}
{{- end }}
{{- end }}
