{{/* KEDA's objects for a pool. Takes (list ROOT COMPONENT POOL). */}}
{{- define "antiphon.scaling" -}}
{{- $root := first . }}
{{- $pool := last . }}
{{- $name := printf "%s-%s" (include "antiphon.name" $root) (index . 1) }}
{{- $model := first $pool.models -}}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "antiphon.metadata" (initial .) | nindent 2 }}
spec:
  secretTargetRef:
    - {parameter: connection, name: {{ $root.Values.secretName | quote }}, key: ANTIPHON_DATABASE_URL}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "antiphon.metadata" (initial .) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ max 1 $pool.replicas }}
  maxReplicaCount: {{ $pool.autoscaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each worker that goes has calls to move, and takes minutes to get back.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Percent, value: 10, periodSeconds: 120}]
  triggers:
    - type: postgresql
      authenticationRef: {name: {{ $name }}}
      metadata:
        targetQueryValue: {{ $pool.capacity | quote }}
        # The slots that the pool needs: those to keep free, those in use, and any that its
        # workers are short of `capacity`. KEDA divides them by a worker's.
        query: >-
          SELECT {{ $pool.autoscaling.freeSlots }} + coalesce(sum(
          coalesce((sessions->>'{{ $model }}')::int, 0) + CASE WHEN duty = 'serving'
          THEN {{ $pool.capacity }} - coalesce((capacity->>'{{ $model }}')::int, {{ $pool.capacity }}) ELSE 0 END), 0)
          FROM leases WHERE role = 'worker' AND region = '{{ $root.Values.region }}'
          AND id ~ '^{{ $name }}-[^-]+-[^-]+$'
          AND expires_unix_ms > extract(epoch FROM now()) * 1000
{{- end }}
