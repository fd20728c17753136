# Run as it is with `prometheus-alertmanager --config.file=monitoring/alertmanager.yml`, once the
# addresses below are yours. Or merge the route, the inhibitions and the receivers into your own.
global:
  smtp_smarthost: localhost:25
  smtp_from: modetrack@localhost
  smtp_require_tls: false # set it to true for a mail server on another computer

route:
  receiver: modetrack-operators
  group_by: [alertname, instance] # a failed network is one message, however many streams it cuts
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - receiver: modetrack-engineers
      matchers: ['alertname =~ "Modetrack(FrequencyShift|PredictionError|ModeLost)"']
      group_by: [instance, stream] # damage moves several modes at once
      group_wait: 10s
      repeat_interval: 4h

# Tell the cause and not its effects. Nothing holds back an alarm about the structure.
inhibit_rules:
  - source_matchers: ['alertname =~ "ModetrackStream(Silent|Failed)"']
    target_matchers: ['alertname =~ "Modetrack(SamplesLost|Lag)"']
    equal: [instance, stream]

# These send no word when an alert ends, since it also ends when the daemon stops answering.
receivers:
  - name: modetrack-engineers # those who answer for the structure
    email_configs:
      - to: engineers@localhost
        headers:
          Subject: '{{ .GroupLabels.stream }} has changed'
        html: ""
        text: &summaries |
          {{ range .Alerts.Firing }}{{ .Annotations.summary }}, since {{ .StartsAt.Format "2006-01-02 15:04 MST" }}
          {{ end }}

  - name: modetrack-operators # those who keep the sensors and the daemon running
    email_configs:
      - to: operators@localhost
        headers:
          Subject: '{{ .GroupLabels.alertname }} at {{ .GroupLabels.instance }}'
        html: ""
        text: *summaries
