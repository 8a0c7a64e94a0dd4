groups:
  - name: airloom
    rules:
      - alert: AirloomRunStalled
        expr: time() - airloom_last_round_timestamp_seconds > 300 and airloom_run_active == 1
        labels: {severity: warning}
        annotations:
          summary: No round has ended for {{ $value | humanizeDuration }}.

      - alert: AirloomApLost
        expr: last_over_time(airloom_run_active[15m]) == 1 unless airloom_run_active
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The AP stopped answering before its run had ended.

      - alert: AirloomDevicesLost
        expr: airloom_devices_expected - airloom_devices_connected > 0 and airloom_run_active == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "Devices not connected to the AP: {{ $value }}."

      - alert: AirloomDeadlineAtRisk
        expr: -airloom_deadline_slack_seconds > 0.001
        labels: {severity: warning}
        annotations:
          summary: The twin is {{ $value | humanizeDuration }} of virtual time short for its deadline.
