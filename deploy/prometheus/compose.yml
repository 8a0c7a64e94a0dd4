# For the containers of compose.yaml. The names `device` and `relay` have an address for each container.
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
      - targets: ["ap:9100"]
    dns_sd_configs:
      - {names: [device, relay], type: A, port: 9100, refresh_interval: 2s}
