# promtool test rules alerts_test.yml
# Each alert has series that fire it, and series that do not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="wherenext",service="scoring"}', values: 0x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextServiceDown", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'up{job="wherenext",service="scoring",pod="a"}', values: 0x30}
      - {series: 'up{job="wherenext",service="scoring",pod="b"}', values: 1x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextServiceDown", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'up', values: 1x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextNoFeatureWorker", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_consumer_lag_records', values: 0x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextNoFeatureWorker", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_requests_total{service="gateway",code="UNAVAILABLE"}', values: 0+5x30}
      - {series: 'wherenext_requests_total{service="gateway",code="OK"}', values: 0+100x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextErrors", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_requests_total{service="gateway",code="INVALID_ARGUMENT"}', values: 0+50x30}
      - {series: 'wherenext_requests_total{service="gateway",code="UNAVAILABLE"}', values: 0x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextErrors", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_requests_total{service="scoring",code="RESOURCE_EXHAUSTED"}', values: 0+10x30}
      - {series: 'wherenext_requests_total{service="scoring",code="OK"}', values: 0+100x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextRefusals", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_requests_total{service="scoring",code="RESOURCE_EXHAUSTED"}', values: 0+1x30}
      - {series: 'wherenext_requests_total{service="scoring",code="OK"}', values: 0+100x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextRefusals", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_request_seconds_bucket{method="Suggest",le="0.1"}', values: 0+90x30}
      - {series: 'wherenext_request_seconds_bucket{method="Suggest",le="1.0"}', values: 0+100x30}
      - {series: 'wherenext_request_seconds_bucket{method="Suggest",le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextSlow", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_request_seconds_bucket{method="Suggest",le="0.1"}', values: 0+100x30}
      - {series: 'wherenext_request_seconds_bucket{method="Suggest",le="1.0"}', values: 0+100x30}
      - {series: 'wherenext_request_seconds_bucket{method="Suggest",le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextSlow", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_store_usable', values: 0x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextStoreUnusable", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_store_usable', values: 1x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextStoreUnusable", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_store_full_refusals_total', values: 0x25 240+240x5}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextStoreFull", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_store_full_refusals_total', values: 0+240x20 4800x10}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextStoreFull", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_repairs_total', values: 0x20 1x10}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextRepairs", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_repairs_total', values: 7x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextRepairs", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_answers_total{task="suggest",source="fallback"}', values: 0+90x30}
      - {series: 'wherenext_answers_total{task="suggest",source="model"}', values: 0+10x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextMostlyFallback", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_answers_total{task="suggest",source="fallback"}', values: 0+30x30}
      - {series: 'wherenext_answers_total{task="suggest",source="model"}', values: 0+70x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextMostlyFallback", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_consumer_lag_records', values: 200000x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextLag", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_consumer_lag_records{pod="a"}', values: 60000x30}
      - {series: 'wherenext_consumer_lag_records{pod="b"}', values: 60000x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextLag", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_dead_letters_total', values: 0x20 1x10}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextDeadLetters", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_dead_letters_total', values: 7x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextDeadLetters", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_archive_gaps', values: 0x30}
      - {series: 'wherenext_rebuild_gaps', values: 1x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextHistoryLost", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_archive_gaps', values: 0x30}
      - {series: 'wherenext_rebuild_gaps', values: 0x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextHistoryLost", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_archive_retention_used_ratio', values: 0.6x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextArchiveBehind", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_archive_retention_used_ratio', values: 0.01x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextArchiveBehind", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'up', values: 1x400}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextNeverArchived", alertstate="firing"})
        eval_time: 390m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_archive_retention_used_ratio', values: 0x400}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextNeverArchived", alertstate="firing"})
        eval_time: 390m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_job_failed{name="trainer"}', values: 1x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextJobFailed", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_job_failed{name="trainer"}', values: 0x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextJobFailed", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_job_success_age_seconds{name="trainer"}', values: 300000x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextTrainerSilent", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_job_success_age_seconds{name="trainer"}', values: 90000x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextTrainerSilent", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_model_age_seconds{task="suggest"}', values: 3000000x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextModelOld", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_model_age_seconds{task="suggest"}', values: 90000x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextModelOld", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_weather_age_seconds', values: 30000x30}
      - {series: 'wherenext_weather_fetches_total', values: 0+1x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextWeatherOld", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_weather_age_seconds', values: 30000x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextWeatherOld", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'wherenext_trial_lift{task="recommend",version="v",of="served",value="lift"}', values: -0.05x400}
      - {series: 'wherenext_trial_lift{task="recommend",version="v",of="served",value="high"}', values: -0.01x400}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextTrialWorse", alertstate="firing"})
        eval_time: 400m
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'wherenext_trial_lift{task="recommend",version="v",of="served",value="lift"}', values: -0.05x400}
      - {series: 'wherenext_trial_lift{task="recommend",version="v",of="served",value="high"}', values: 0.01x400}
    promql_expr_test:
      - expr: count(ALERTS{alertname="WherenextTrialWorse", alertstate="firing"})
        eval_time: 400m
        exp_samples: []
