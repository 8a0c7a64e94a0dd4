# For `airloom run --metrics-port 9100` on this machine.
global:
  scrape_interval: 1s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: airloom
    static_configs:
      - targets: ["127.0.0.1:9100"]
