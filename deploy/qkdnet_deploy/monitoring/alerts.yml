groups:
  - name: qkdnet
    rules:
      - alert: QkdServiceDown
        expr: up{job=~"qkdnet-.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.service }} at {{ $labels.instance }} does not answer."

      - alert: QkdKeysRefused
        expr: increase(qkdnet_sae_refusals_total{call="enc_keys"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} has refused {{ $labels.sae }} a key."

      # Summed, so that the wait goes on while the link moves from one trouble to another.
      - alert: QkdLinkMakesNoKey
        expr: sum by (link) (qkdnet_link_state{state!~"running|idle|starting"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.link }} makes no key."

      - alert: QkdErrorRateHigh
        expr: qkdnet_link_qber > 0.8 * qkdnet_link_qber_limit
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The error rate of {{ $labels.link }} is near the one at which its key ends."

      # Over both halves, since stock moves between them.
      - alert: QkdPoolRunningOut
        expr: sum by (link) (predict_linear(qkdnet_pool_available_bits[30m], 3600)) < 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "At this rate the pool of {{ $labels.link }} is empty within an hour."

      - alert: QkdKeyRequestsSlow
        expr: >-
          histogram_quantile(0.99, sum by (node, le) (rate(qkdnet_key_request_seconds_bucket[5m])))
          > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One key request in a hundred at {{ $labels.node }} takes over a second."

      - alert: QkdHostTooSlow
        expr: rate(qkdnet_link_lost_to_host_seconds_total[5m]) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The host cannot keep up with {{ $labels.link }}, so its rate is too low."
