apiVersion: 1
providers:
  - name: airloom
    type: file
    options:
      path: /etc/airloom/dashboards
