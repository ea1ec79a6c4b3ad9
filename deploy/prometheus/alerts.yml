groups:
  - name: wherenext
    rules:
      - alert: WherenextServiceDown
        expr: sum by (service) (up{job="wherenext"}) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No replica of the service answers.
          remedy: Read its last log lines, which name the setting or server at fault.
      - alert: WherenextNoFeatureWorker
        expr: absent(wherenext_consumer_lag_records)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No feature worker is running, so answers are going stale.
          remedy: Start the feature service; it carries on from its committed offsets.
      - alert: WherenextErrors
        expr: |
          sum by (service) (rate(wherenext_requests_total{code=~"INTERNAL|UNAVAILABLE"}[5m]))
          / sum by (service) (rate(wherenext_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 1% of calls fail.
          remedy: If Publish fails, check Kafka; otherwise read the service's log.
      - alert: WherenextRefusals
        expr: |
          sum by (service) (rate(wherenext_requests_total{code="RESOURCE_EXHAUSTED"}[5m]))
          / sum by (service) (rate(wherenext_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 5% of calls are refused.
          remedy: Add replicas if they are busy; if not, an app is over WHERENEXT_USER_RATE.
      - alert: WherenextSlow
        expr: |
          histogram_quantile(0.99, sum by (le, method) (
            rate(wherenext_request_seconds_bucket{method=~"Recommend|Suggest"}[5m])
          )) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: The 99th percentile is over 100 ms.
          remedy: Add scoring replicas, or check Valkey's latency.
      - alert: WherenextStoreUnusable
        expr: min(wherenext_store_usable) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: Valkey is down, unfit for use or being rebuilt, and the fallback is answering.
          remedy: Scoring's log says why. Once Valkey is back, a feature worker rebuilds the store.
      - alert: WherenextStoreFull
        expr: sum(rate(wherenext_store_full_refusals_total[2m])) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Valkey is full, so new events, hidden places and deletions are not applied.
          remedy: Raise its maxmemory, or add a shard. The events wait in Kafka, and then catch up.
      - alert: WherenextRepairs
        expr: sum(increase(wherenext_repairs_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Damaged or missing values in Valkey were rebuilt from the archive and the log.
          remedy: Find what else writes or deletes keys under WHERENEXT_PREFIX.
      - alert: WherenextMostlyFallback
        expr: |
          sum by (task) (rate(wherenext_answers_total{source="fallback"}[15m]))
          / sum by (task) (rate(wherenext_answers_total[15m])) > 0.8
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Few answers come from a model.
          remedy: See that `wherenext models` shows a live one, and that events and requests share user ids.
      - alert: WherenextLag
        expr: max(wherenext_consumer_lag_records) > 100000
        for: 10m
        labels: {severity: page}
        annotations:
          summary: The feature service is behind.
          remedy: Add feature workers, up to the number of partitions.
      - alert: WherenextDeadLetters
        expr: sum(increase(wherenext_dead_letters_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Records written to Kafka were refused.
          remedy: Run `wherenext dead-letters list`, fix the producer, then `replay`.
      - alert: WherenextHistoryLost
        expr: max(wherenext_archive_gaps) > 0 or max(wherenext_rebuild_gaps) > 0
        labels: {severity: ticket}
        annotations:
          summary: Some records are in neither the log nor the archive.
          remedy: The archiver's report lists their offsets; load that period again from your own records.
      - alert: WherenextArchiveBehind
        expr: max(wherenext_archive_retention_used_ratio) > 0.5
        labels: {severity: page}
        annotations:
          summary: Half of the log's retention has passed since the last archive run.
          remedy: Get the archiver running before Kafka expires events that it has not read.
      - alert: WherenextNeverArchived
        expr: absent(wherenext_archive_retention_used_ratio)
        for: 6h
        labels: {severity: ticket}
        annotations:
          summary: No archive run has been reported.
          remedy: Schedule the archiver, with the same WHERENEXT_MODELS_URL as scoring.
      - alert: WherenextJobFailed
        expr: max by (name) (wherenext_job_failed) == 1
        labels: {severity: ticket}
        annotations:
          summary: The job's last run failed.
          remedy: Read its log, and run it again; every step is safe to repeat.
      - alert: WherenextTrainerSilent
        expr: min(wherenext_job_success_age_seconds{name="trainer"}) > 3 * 86400
        labels: {severity: ticket}
        annotations:
          summary: The trainer has not finished for three days, so deletions wait too.
          remedy: See whether its job is scheduled, and whether it is killed for memory.
      - alert: WherenextModelOld
        expr: max by (task) (wherenext_model_age_seconds) > 30 * 86400
        labels: {severity: ticket}
        annotations:
          summary: The live model is a month old.
          remedy: "`wherenext models history` says why candidates were held back."
      - alert: WherenextTrialWorse
        expr: min by (task, version) (wherenext_trial_lift{value="high"}) < 0
        for: 6h
        labels: {severity: ticket}
        annotations:
          summary: The version on trial gets fewer hits than the live one, beyond noise.
          remedy: "`wherenext models` has the figures, and `wherenext models try VERSION --share 0` ends the trial."
      - alert: WherenextWeatherOld
        expr: |
          min(wherenext_weather_age_seconds) > 6 * 3600
          and sum(increase(wherenext_weather_fetches_total[6h])) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Weather is being asked for, and none has come for six hours.
          remedy: The `outcome` of wherenext_weather_fetches_total names the cause.
