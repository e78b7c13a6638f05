# Alerts on hopline's metrics. docs/monitoring.md has the scrape jobs that they expect: each job's name begins with
# `hopline`, and the replicas of one outbox, or of one alarm system, have a job to themselves.
groups:
  - name: hopline
    rules:
      - alert: HoplineDown
        expr: up{job=~"hopline.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} cannot be scraped"
          action: Read its last log lines, and start it. If it runs, check its --metrics-listen.

  # These repeat the alarms of `serve`. Leave the group out if `serve` has --alertmanager.
  - name: hopline-pipeline
    rules:
      - alert: HoplineStepStuck
        # Traces that are stuck for the other reasons never clear by themselves.
        expr: |
          max by (job, topic, service, next_topic, reason) (
            hopline_step_stuck_traces{reason=~"lagging|no-consumer|open-transaction"}
          ) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.topic }} are stuck before {{ $labels.service }}: {{ $labels.reason }}"
          action: Run `hopline why`, which says what holds the group up and what to do.

      - alert: HoplineStepDropping
        expr: |
          (
            sum by (job, topic, service, next_topic) (
              max without (instance) (hopline_step_recent_traces{state=~"dropped|aborted", next_topic!=""})
            ) >= 5
          )
          / sum by (job, topic, service, next_topic) (max without (instance) (hopline_step_recent_traces)) > 0.01
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} loses {{ $value | humanizePercentage }} of the records of {{ $labels.topic }}"
          action: Find them in `hopline report stuck_trace`, and read the service's log. If it filters on purpose, add `?` to its step in the route.

      - alert: HoplineCriticalAlarm
        expr: max by (job, source) (hopline_alarms_active{priority="P1_CRITICAL"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.source }} alarm of priority P1 is active"
          action: Open the Alarms page, which says what to do. A latched alarm stays until it is acknowledged.

  - name: hopline-serve
    rules:
      - alert: HoplineKafkaUnreadable
        expr: hopline_kafka_outage == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read Kafka, so it does not see what is stuck"
          action: Run `hopline doctor` with its settings.

      - alert: HoplineVerdictsStale
        # The timestamp is 0 during the first read.
        expr: time() - hopline_judged_timestamp_seconds > 120 unless hopline_kafka_outage == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The verdicts of {{ $labels.instance }} are out of date"
          action: If hopline_offsets_behind is not falling, raise --max-read-rate, follow fewer topics, or sample.

      - alert: HoplineReadProblems
        expr: hopline_read_problems > 0 unless hopline_kafka_outage == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read some topics or groups"
          action: /api/v1/status names them. `hopline doctor --for serve` prints the ACLs that it needs.

      - alert: HoplineNotificationsFailing
        expr: rate(hopline_notifications_total{outcome="failed"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot tell a webhook or Alertmanager of alarms"
          action: Its log names the receiver and the reason. Watch the Alarms page meanwhile.

      - alert: HoplineNotificationsDropped
        expr: increase(hopline_notifications_total{outcome="dropped"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has given up on some notifications"
          action: Check the Alarms page for what was missed. Its log says if a receiver refused them.

      - alert: HoplineExportFailing
        expr: rate(hopline_export_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.to }} export of {{ $labels.instance }} keeps failing"
          action: Its log has the reason. Mend the receiver before the queue is full; tracing goes on meanwhile.

      - alert: HoplineExportDropping
        expr: increase(hopline_export_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.to }} export of {{ $labels.instance }} has gaps"
          action: See in its log whether the receiver is down or refuses. If neither, the receiver is too slow.

  - name: hopline-gateway
    rules:
      - alert: HoplineGatewayBrokerUnreachable
        expr: rate(hopline_gateway_upstream_failures_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The gateway {{ $labels.instance }} keeps failing to reach a broker"
          action: Its log names the broker. Check that broker, and the way from the gateway to its advertised address.

      - alert: HoplineGatewayRefusingClients
        expr: rate(hopline_gateway_refusals_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The gateway {{ $labels.instance }} keeps closing connections for faults"
          action: Its log has each client's address and the reason, such as a wrong login or a broken limit.

      - alert: HoplineGatewayNotStamping
        expr: |
          sum by (job) (rate(hopline_gateway_trace_records_total{outcome=~"no_room|busy|limit_unknown|unreadable"}[5m]))
          / sum by (job) (rate(hopline_gateway_trace_records_total[5m])) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the records that {{ $labels.job }} should trace pass without a stamp"
          action: Look at the outcomes. For no_room, lower the clients' batch.size or raise the topic's max.message.bytes. For busy, add gateways.

      - alert: HoplineGatewayLosingMarkers
        expr: sum by (job) (rate(hopline_gateway_markers_total{outcome=~"failed|queue_full"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} cannot write fetch markers, so journeys lack their waits"
          action: Run `hopline gateway init` if the marker topic is missing, and `hopline doctor --for gateway` for its ACLs.

  # Every relay, standbys too, reports the state of the table, so these rules take one value for a job.
  - name: hopline-outbox
    rules:
      - alert: HoplineOutboxNoLeader
        # A relay that halts exits, so this also looks for jobs whose relays have all gone.
        expr: |
          count by (job) (last_over_time(hopline_outbox_leader[1d]))
          unless on (job) hopline_outbox_leader == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No relay of {{ $labels.job }} leads, so its events are not sent"
          action: Run `hopline outbox status`, which gives the cause of an outage or a halt.

      - alert: HoplineOutboxBlocked
        expr: max by (job) (hopline_outbox_blocked) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} waits at a row that Kafka will not take"
          action: Run `hopline outbox poison`, and mend the topic or discard the row.

      - alert: HoplineOutboxBehind
        expr: |
          max by (job) (hopline_outbox_oldest_row_age_seconds > 60)
          unless on (job) hopline_outbox_blocked == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The oldest event of {{ $labels.job }} has waited {{ $value | humanizeDuration }}"
          action: Run `hopline outbox status`. If it names no trouble, see whether Kafka's transactions are slow.

      - alert: HoplineOutboxDeadLetters
        expr: max by (job) (hopline_outbox_dead_letters > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has set rows aside that Kafka would not take"
          action: Run `hopline outbox poison`, and retry or discard each.

      - alert: HoplineOutboxMessagesRefused
        expr: sum by (job) (increase(hopline_outbox_messages_refused_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} did not send logical messages, since they were not transactional"
          action: Have the application pass true as the first argument of pg_logical_emit_message.

      - alert: HoplineOutboxRetainingLog
        expr: max by (job) (hopline_outbox_retained_wal_bytes > 5 * 1024 ^ 3)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Postgres keeps {{ $value | humanize1024 }}B of log for the slot of {{ $labels.job }}"
          action: Check the free disk of Postgres. Run `hopline outbox status`, and look for a long transaction.

      - alert: HoplineOutboxRelayFailing
        # One takeover leaves the window before this fires.
        expr: rate(hopline_outbox_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The relay {{ $labels.instance }} keeps failing, and may be unable to lead"
          action: Its log has the error.

  - name: hopline-alarms
    rules:
      - alert: HoplineAlarmsNoLeader
        expr: |
          count by (job) (last_over_time(hopline_alarms_leader[1d]))
          unless on (job) (hopline_alarms_leader == 1 and hopline_alarms_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No processor of {{ $labels.job }} leads and has caught up, so its alarms do not change"
          action: Read the processors' logs, and start `hopline alarms run` if none runs.

      - alert: HoplineAlarmsProcessorFailing
        expr: rate(hopline_alarms_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The processor {{ $labels.instance }} keeps failing, and may be unable to lead"
          action: Its log has the error.

      - alert: HoplineAlarmsBadRecords
        expr: sum by (job, topic) (increase(hopline_alarms_skipped_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} skipped bad records on {{ $labels.topic }}, so an alarm may be missed"
          action: The leader's log has their offsets and reasons. Mend their producer.
