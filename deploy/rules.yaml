groups:
  - name: suremark
    rules:
      # Blanks, refusals and unreadable responses are left out, as they are in validation.
      - record: suremark:decided:increase1h
        expr: sum by (namespace, item, version) (increase(suremark_responses_total{decision=~"scored|deferred"}[1h]))
      - record: suremark:deferral:ratio1h
        expr: |
          sum by (namespace, item, version) (increase(suremark_responses_total{decision="deferred"}[1h]))
            / (suremark:decided:increase1h > 0)
      # The total variation distance between the levels given in the last hour and those given in validation.
      - record: suremark:score_drift:ratio1h
        expr: |
          0.5 * sum by (namespace, item, version, trait) (abs(
            sum by (namespace, item, version, trait, level) (increase(suremark_levels_total[1h]))
              / ignoring (level) group_left ()
            (sum by (namespace, item, version, trait) (increase(suremark_levels_total[1h])) > 0)
            - max by (namespace, item, version, trait, level) (suremark_expected_level_share)
          ))

      - alert: SuremarkSafetyAlert
        expr: sum by (namespace, item) (increase(suremark_safety_alerts_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A response must be read by a person. Find the results whose `alert` is true.
      - alert: SuremarkSlow
        expr: |
          histogram_quantile(0.95, sum by (namespace, le) (rate(suremark_batch_seconds_bucket{lane="express"}[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One small batch in twenty takes over 2.5 seconds. Check the queues and the replicas.
      - alert: SuremarkResponseErrors
        expr: |
          sum by (namespace) (rate(suremark_responses_total{decision="error"}[5m]))
            / sum by (namespace) (rate(suremark_responses_total[5m])) > 0.1
          or
          sum by (namespace) (rate(suremark_responses_total{reason=~"unavailable|model_unavailable|internal|crashed"}[5m]))
            / sum by (namespace) (rate(suremark_responses_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 10% of responses end in an error, or over 1% in one that is the service's fault.
      - alert: SuremarkCallErrors
        expr: |
          sum by (namespace) (rate(suremark_calls_total{code=~"INTERNAL|RESOURCE_EXHAUSTED"}[5m]))
            / sum by (namespace) (rate(suremark_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of calls fail or are refused for load. Add replicas, or read the router's log.
      - alert: SuremarkScorerDown
        expr: max by (namespace, kind) (suremark_scorer_up) == 0 or absent(suremark_scorer_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A scorer does not answer, or no router is being scraped.
      - alert: SuremarkVersionNotLoading
        expr: max by (namespace) (suremark_versions_loading) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A promotion or a rollback is not served, since its version does not load. Read the router's log.
      - alert: SuremarkDeferralDrift
        expr: |
          abs(suremark:deferral:ratio1h - max by (namespace, item, version) (suremark_expected_deferral_rate)) > 0.1
            and suremark:decided:increase1h >= 500
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The deferral rate is over 10 points from that in validation. Check the read-behind sample.
      - alert: SuremarkScoreDrift
        expr: suremark:score_drift:ratio1h > 0.15 and ignoring (trait) suremark:decided:increase1h >= 500
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The levels given have moved over 15 points from those in validation. Check the read-behind sample.
