# Run as it is with `prometheus --config.file=monitoring/prometheus.yml`, or merge it into yours.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"] # run on alertmanager.yml

scrape_configs:
  - job_name: modetrack # the rules and the Grafana dashboard look for this name
    static_configs:
      - targets: ["127.0.0.1:9555"] # one for each daemon
    # For a daemon that sets http_token_file:
    # authorization:
    #   credentials_file: /etc/prometheus/modetrack.token
