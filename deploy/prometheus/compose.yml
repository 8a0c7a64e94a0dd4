# For the containers of compose.yaml. The name `device` has an address for each device container.
global:
  scrape_interval: 1s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: airloom
    scheme: https
    tls_config:
      ca_file: /run/airloom/private/credentials/certificate.pem
      server_name: airloom
    authorization:
      credentials_file: /run/airloom/private/credentials/token
    static_configs:
      - targets: ["ap:9100", "relay:9100"]
    dns_sd_configs:
      - {names: [device], type: A, port: 9100, refresh_interval: 2s}
