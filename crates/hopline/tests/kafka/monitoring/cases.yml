# For `promtool test rules`. Each case states every alert that fires, so any other is a failure.
rule_files: [../../../../../monitoring/prometheus-rules.yml]
tests:
  - name: standbys, a takeover and readings that are not known raise nothing
    interval: 1m
    input_series:
      - {series: 'hopline_outbox_leader{job="o", instance="a"}', values: 1x4 0x25}
      - {series: 'hopline_outbox_leader{job="o", instance="b"}', values: 0x5 1x24}
      - {series: 'hopline_outbox_failures_total{job="o", instance="a"}', values: 0x4 1x25}
      - {series: 'hopline_outbox_oldest_row_age_seconds{job="o", instance="a"}', values: &unknown NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN}
      - {series: 'hopline_outbox_oldest_row_age_seconds{job="o", instance="b"}', values: 0.1x30}
      - {series: 'hopline_outbox_retained_wal_bytes{job="o", instance="b"}', values: *unknown}
      - {series: 'hopline_alarms_leader{job="j", instance="a"}', values: 1x4 0x25}
      - {series: 'hopline_alarms_ready{job="j", instance="a"}', values: 1x4 0 1x24}
      - {series: 'hopline_alarms_failures_total{job="j", instance="a"}', values: 0x4 1x25}
      - {series: 'hopline_alarms_leader{job="j", instance="b"}', values: 0x4 1x25}
      - {series: 'hopline_alarms_ready{job="j", instance="b"}', values: 1x4 0 1x24}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: a healthy tracer with old drops, a rare drop and a last step raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="other", instance="a"}', values: 0x30}
      - {series: 'hopline_judged_timestamp_seconds{job="s", instance="a"}', values: 0x9 600+60x20}
      - {series: 'hopline_step_stuck_traces{job="s", topic="t", service="v", next_topic="n", reason="dropped"}', values: 9x30}
      - {series: 'hopline_step_recent_traces{job="s", instance="a", topic="t", service="v", next_topic="n", state="dropped"}', values: 4x30}
      - {series: 'hopline_step_recent_traces{job="s", instance="b", topic="t", service="v", next_topic="n", state="dropped"}', values: 4x30}
      - {series: 'hopline_step_recent_traces{job="s", instance="a", topic="n", service="w", state="aborted"}', values: 9x30}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: relays that have all gone, and a leader that never catches up
    interval: 1m
    input_series:
      - {series: 'hopline_outbox_leader{job="halted", instance="a"}', values: 1 1 stale}
      - {series: 'hopline_outbox_leader{job="well", instance="a"}', values: 1x30}
      - {series: 'hopline_alarms_leader{job="j", instance="a"}', values: 1x30}
      - {series: 'hopline_alarms_ready{job="j", instance="a"}', values: 0x30}
      - {series: 'hopline_alarms_leader{job="j", instance="b"}', values: 0x30}
      - {series: 'hopline_alarms_ready{job="j", instance="b"}', values: 1x30}
    promql_expr_test:
      - expr: &firing count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoplineOutboxNoLeader", job="halted"}', value: 1}
          - {labels: '{alertname="HoplineAlarmsNoLeader", job="j"}', value: 1}

  - name: a cause fires without its symptom, and once for a leader and its standby
    interval: 1m
    input_series:
      - {series: 'hopline_outbox_blocked{job="blocked", instance="a"}', values: 1x30}
      - {series: 'hopline_outbox_blocked{job="blocked", instance="b"}', values: 0x30}
      - {series: 'hopline_outbox_oldest_row_age_seconds{job="blocked", instance="b"}', values: 0+60x30}
      - {series: 'hopline_outbox_oldest_row_age_seconds{job="slow", instance="a"}', values: 90x30}
      - {series: 'hopline_outbox_oldest_row_age_seconds{job="slow", instance="b"}', values: 91x30}
      - {series: 'hopline_kafka_outage{job="cut-off", instance="a"}', values: 1x30}
      - {series: 'hopline_judged_timestamp_seconds{job="cut-off", instance="a"}', values: 1x30}
      - {series: 'hopline_read_problems{job="cut-off", instance="a"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoplineOutboxBlocked", job="blocked"}', value: 1}
          - {labels: '{alertname="HoplineOutboxBehind", job="slow"}', value: 1}
          - {labels: '{alertname="HoplineKafkaUnreadable", job="cut-off"}', value: 1}
    alert_rule_test:
      - alertname: HoplineOutboxBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: slow, severity: warning}
            exp_annotations:
              summary: The oldest event of slow has waited 1m 31s
              action: Run `hopline outbox status`. If it names no trouble, see whether Kafka's transactions are slow.

  - name: every other alert fires
    interval: 1m
    input_series:
      - {series: 'up{job="hopline-serve"}', values: 0x30}
      - {series: 'hopline_step_stuck_traces{topic="t", service="v", reason="no-consumer"}', values: 1x30}
      - {series: 'hopline_step_recent_traces{topic="t", service="v", next_topic="n", state="dropped"}', values: 5x30}
      - {series: 'hopline_step_recent_traces{topic="t", service="v", next_topic="n", state="done"}', values: 400x30}
      - {series: 'hopline_alarms_active{source="jaws", priority="P1_CRITICAL"}', values: 1x30}
      - {series: hopline_judged_timestamp_seconds, values: 0x30}
      - {series: hopline_read_problems, values: 1x30}
      - {series: 'hopline_notifications_total{outcome="failed"}', values: 0+2x30}
      - {series: 'hopline_notifications_total{outcome="dropped"}', values: 0x25 1x4}
      - {series: 'hopline_export_failures_total{to="otlp"}', values: 0+2x30}
      - {series: 'hopline_export_dropped_total{to="otlp"}', values: 0x25 1x4}
      - {series: hopline_gateway_upstream_failures_total, values: 0+1x30}
      - {series: hopline_gateway_refusals_total, values: 0+10x30}
      - {series: 'hopline_gateway_trace_records_total{outcome="no_room"}', values: 0+2x30}
      - {series: 'hopline_gateway_trace_records_total{outcome="started"}', values: 0+98x30}
      - {series: 'hopline_gateway_markers_total{outcome="failed"}', values: 0+1x30}
      - {series: hopline_outbox_dead_letters, values: 1x30}
      - {series: hopline_outbox_messages_refused_total, values: 0x25 1x4}
      - {series: hopline_outbox_retained_wal_bytes, values: 6e9x30}
      - {series: hopline_outbox_failures_total, values: 0+1x30}
      - {series: hopline_alarms_failures_total, values: 0+1x30}
      - {series: 'hopline_alarms_skipped_total{topic="alarms"}', values: 0x25 1x4}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoplineDown"}', value: 1}
          - {labels: '{alertname="HoplineStepStuck"}', value: 1}
          - {labels: '{alertname="HoplineStepDropping"}', value: 1}
          - {labels: '{alertname="HoplineCriticalAlarm"}', value: 1}
          - {labels: '{alertname="HoplineVerdictsStale"}', value: 1}
          - {labels: '{alertname="HoplineReadProblems"}', value: 1}
          - {labels: '{alertname="HoplineNotificationsFailing"}', value: 1}
          - {labels: '{alertname="HoplineNotificationsDropped"}', value: 1}
          - {labels: '{alertname="HoplineExportFailing"}', value: 1}
          - {labels: '{alertname="HoplineExportDropping"}', value: 1}
          - {labels: '{alertname="HoplineGatewayBrokerUnreachable"}', value: 1}
          - {labels: '{alertname="HoplineGatewayRefusingClients"}', value: 1}
          - {labels: '{alertname="HoplineGatewayNotStamping"}', value: 1}
          - {labels: '{alertname="HoplineGatewayLosingMarkers"}', value: 1}
          - {labels: '{alertname="HoplineOutboxDeadLetters"}', value: 1}
          - {labels: '{alertname="HoplineOutboxMessagesRefused"}', value: 1}
          - {labels: '{alertname="HoplineOutboxRetainingLog"}', value: 1}
          - {labels: '{alertname="HoplineOutboxRelayFailing"}', value: 1}
          - {labels: '{alertname="HoplineAlarmsProcessorFailing"}', value: 1}
          - {labels: '{alertname="HoplineAlarmsBadRecords"}', value: 1}
