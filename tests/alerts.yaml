# For `promtool test rules`. The namespace `bad` sets off every alert, and `good` none.
rule_files: [../deploy/rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'suremark_safety_alerts_total{namespace="good",item="a"}', values: 3x90}
      - {series: 'suremark_safety_alerts_total{namespace="bad",item="a"}', values: 0x80 1x10}

      - {series: 'suremark_batch_seconds_bucket{namespace="good",lane="express",le="1"}', values: 0+98x90}
      - {series: 'suremark_batch_seconds_bucket{namespace="good",lane="express",le="10"}', values: 0+100x90}
      - {series: 'suremark_batch_seconds_bucket{namespace="good",lane="express",le="+Inf"}', values: 0+100x90}
      - {series: 'suremark_batch_seconds_bucket{namespace="bad",lane="express",le="1"}', values: 0+80x90}
      - {series: 'suremark_batch_seconds_bucket{namespace="bad",lane="express",le="10"}', values: 0+100x90}
      - {series: 'suremark_batch_seconds_bucket{namespace="bad",lane="express",le="+Inf"}', values: 0+100x90}

      - {series: 'suremark_calls_total{namespace="good",code="OK"}', values: 0+100x90}
      - {series: 'suremark_calls_total{namespace="good",code="RESOURCE_EXHAUSTED"}', values: 0+1x90}
      - {series: 'suremark_calls_total{namespace="bad",code="OK"}', values: 0+100x90}
      - {series: 'suremark_calls_total{namespace="bad",code="RESOURCE_EXHAUSTED"}', values: 0+20x90}

      - {series: 'suremark_scorer_up{namespace="good",kind="text"}', values: 1x90}
      - {series: 'suremark_scorer_up{namespace="bad",kind="text"}', values: 1x80 0x10}

      - {series: 'suremark_responses_total{namespace="good",item="a",version="1",decision="scored"}', values: 0+70x90}
      - {series: 'suremark_responses_total{namespace="good",item="a",version="1",decision="deferred"}', values: 0+30x90}
      - {series: 'suremark_responses_total{namespace="good",decision="error",reason="unreadable"}', values: 0+3x90}
      - {series: 'suremark_expected_deferral_rate{namespace="good",item="a",version="1"}', values: 0.25x90}
      # Far from its expected rate, but on too few responses to tell.
      - {series: 'suremark_responses_total{namespace="good",item="b",version="1",decision="deferred"}', values: 0+1x90}
      - {series: 'suremark_expected_deferral_rate{namespace="good",item="b",version="1"}', values: 0.25x90}
      - {series: 'suremark_responses_total{namespace="bad",item="a",version="1",decision="scored"}', values: 0+50x90}
      - {series: 'suremark_responses_total{namespace="bad",item="a",version="1",decision="deferred"}', values: 0+50x90}
      - {series: 'suremark_responses_total{namespace="bad",decision="error",reason="unavailable"}', values: 0+3x90}
      - {series: 'suremark_expected_deferral_rate{namespace="bad",item="a",version="1"}', values: 0.25x90}

      - {series: 'suremark_levels_total{namespace="good",item="a",version="1",trait="t",level="0"}', values: 0+38x90}
      - {series: 'suremark_levels_total{namespace="good",item="a",version="1",trait="t",level="1"}', values: 0+32x90}
      - {series: 'suremark_expected_level_share{namespace="good",item="a",version="1",trait="t",level="0"}', values: 0.5x90}
      - {series: 'suremark_expected_level_share{namespace="good",item="a",version="1",trait="t",level="1"}', values: 0.5x90}
      - {series: 'suremark_levels_total{namespace="bad",item="a",version="1",trait="t",level="0"}', values: 0+40x90}
      - {series: 'suremark_levels_total{namespace="bad",item="a",version="1",trait="t",level="1"}', values: 0+10x90}
      - {series: 'suremark_expected_level_share{namespace="bad",item="a",version="1",trait="t",level="0"}', values: 0.5x90}
      - {series: 'suremark_expected_level_share{namespace="bad",item="a",version="1",trait="t",level="1"}', values: 0.5x90}

      - {series: 'suremark_versions_loading{namespace="good"}', values: 0x90}
      - {series: 'suremark_versions_loading{namespace="bad"}', values: 1x90}
    promql_expr_test:
      - expr: count by (namespace, alertname) (ALERTS{alertstate="firing"})
        eval_time: 88m
        exp_samples:
          - {labels: '{namespace="bad",alertname="SuremarkSafetyAlert"}', value: 1}
          - {labels: '{namespace="bad",alertname="SuremarkSlow"}', value: 1}
          - {labels: '{namespace="bad",alertname="SuremarkResponseErrors"}', value: 1}
          - {labels: '{namespace="bad",alertname="SuremarkCallErrors"}', value: 1}
          - {labels: '{namespace="bad",alertname="SuremarkScorerDown"}', value: 1}
          - {labels: '{namespace="bad",alertname="SuremarkVersionNotLoading"}', value: 1}
          - {labels: '{namespace="bad",alertname="SuremarkDeferralDrift"}', value: 1}
          - {labels: '{namespace="bad",alertname="SuremarkScoreDrift"}', value: 1}
      - expr: count_over_time(ALERTS{namespace!="bad"}[88m])
        eval_time: 88m
        exp_samples: []
