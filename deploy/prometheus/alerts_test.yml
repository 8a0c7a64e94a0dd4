# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 10s

tests:
  - name: a run that goes well and ends raises nothing, then or later
    interval: 1m
    input_series:
      - {series: airloom_run_active, values: 1x9 0 stale}
      - {series: airloom_last_round_timestamp_seconds, values: 0+60x10 stale}
      - {series: airloom_devices_expected, values: 10x10 stale}
      - {series: airloom_devices_connected, values: 10x9 0 stale}
      - {series: airloom_deadline_slack_seconds, values: 2x8 0 -1e-9 stale}
    promql_expr_test:
      - {expr: "count_over_time(ALERTS[30m])", eval_time: 30m, exp_samples: []}

  - name: no round for five minutes is a stall, until the run has ended
    interval: 1m
    input_series:
      - {series: airloom_run_active, values: 1x9 0x5}
      - {series: airloom_last_round_timestamp_seconds, values: 0 60 120x13}
    alert_rule_test:
      - {alertname: AirloomRunStalled, eval_time: 7m}
      - alertname: AirloomRunStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: No round has ended for 6m 0s.}
      - {alertname: AirloomRunStalled, eval_time: 11m}

  - name: an AP that vanishes in mid-run is lost after a minute
    interval: 1m
    input_series:
      - {series: airloom_run_active, values: 1 1 stale}
    alert_rule_test:
      - {alertname: AirloomApLost, eval_time: 2m30s}
      - alertname: AirloomApLost
        eval_time: 3m10s
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The AP stopped answering before its run had ended.}

  - name: devices are lost when they stay away, and not when they rejoin at once
    interval: 10s
    input_series:
      - {series: airloom_run_active, values: 1x20}
      - {series: airloom_devices_expected, values: 10x20}
      - {series: airloom_devices_connected, values: 10 7 7 10 10 7x5 10x9}
    alert_rule_test:
      - {alertname: AirloomDevicesLost, eval_time: 20s}
      - alertname: AirloomDevicesLost
        eval_time: 90s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Devices not connected to the AP: 3."}
      - {alertname: AirloomDevicesLost, eval_time: 2m}

  - name: a deadline is at risk while the slack is negative
    interval: 1m
    input_series:
      - {series: airloom_deadline_slack_seconds, values: 3 -2 1}
    alert_rule_test:
      - {alertname: AirloomDeadlineAtRisk, eval_time: 30s}
      - alertname: AirloomDeadlineAtRisk
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The twin is 2s of virtual time short for its deadline.}
      - {alertname: AirloomDeadlineAtRisk, eval_time: 2m}
