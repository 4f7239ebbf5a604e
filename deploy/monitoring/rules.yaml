groups:
  - name: antiphon
    rules:
      - alert: AntiphonGatewayDown
        expr: up{job="antiphon"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: Its calls may go on, but unless the metrics key is wrong, it starts no new ones.

      - alert: AntiphonMediaDown
        expr: antiphon_media_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.media }} on {{ $labels.instance }} does not answer."
          description: It is frozen or keeps crashing. Read the gateway's log.

      - alert: AntiphonLateFrames
        expr: |
          sum by (engine, region, cause) (rate(antiphon_late_frames_total[5m]))
            / ignoring (cause) group_left
          sum by (engine, region) (rate(antiphon_frames_total[5m])) > 0.001
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.engine }} frames in {{ $labels.region }} are late."
          description: "The cause is {{ $labels.cause }}. For worker, compare link, queue and model. For media, see what else uses the gateway's CPU."

      - alert: AntiphonWorkerFarWorseThanPeers
        expr: max by (worker, engine, version, region, measure) (antiphon_worker_outlier) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} is far worse than its peers: {{ $labels.measure }}."
          description: Drain it or switch it off, then look at its machine.

      - alert: AntiphonSessionsFailing
        expr: |
          sum by (engine, version, region) (increase(antiphon_failed_sessions_total[10m])) >= 3
            and
          sum by (engine, version, region) (rate(antiphon_failed_sessions_total[10m]))
            / sum by (engine, version, region) (rate(antiphon_ended_sessions_total[10m])) > 0.01
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the sessions on {{ $labels.engine }} {{ $labels.version }} end in a fault."
          description: Each session's last log line has the error's code.

      - alert: AntiphonRefusingCalls
        expr: sum by (cause) (rate(antiphon_refusals_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls are being refused: {{ $labels.cause }}."
          description: For media or connections add gateways or media processes. Otherwise add workers.

      - alert: AntiphonFewFreeSlots
        expr: |
          sum by (engine, region) (max by (worker, engine, region) (antiphon_free_slots))
            <= 0.1 * sum by (engine, region) (max by (worker, engine, region) (antiphon_slots))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.engine }} has {{ $value }} free slots in {{ $labels.region }}."
          description: The calls of a worker that drains or dies may have nowhere to go.

      - alert: AntiphonSlowReplies
        expr: |
          histogram_quantile(0.95, sum by (le, engine, version, region)
            (rate(antiphon_reply_seconds_bucket{stage="total"}[10m]))) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replies of {{ $labels.engine }} {{ $labels.version }} take over 2 s at p95."
          description: The reply's stages show which model is slow.

      - alert: AntiphonSlowDelegation
        expr: |
          histogram_quantile(0.95, sum by (le, region)
            (rate(antiphon_delay_seconds_bucket{source="delegation"}[10m]))) > 15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Delegations in {{ $labels.region }} take over 15 s at p95."
          description: A backend, a tool or the clients are slow to answer.

      - alert: AntiphonModerationDown
        expr: |
          sum(rate(antiphon_moderation_checks_total{outcome="failed"}[5m]))
            / sum(rate(antiphon_moderation_checks_total[5m])) > 0.1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of moderation checks fail."
          description: The moderation endpoint is down, slow or refusing, so speech goes unchecked.
