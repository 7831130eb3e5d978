# Alerts for allot. Each cluster is one job, whose name starts with "allot".
# docs/monitoring.md describes the response to each alert.
groups:
  - name: allot-service
    rules:
      # Service discovery removes terminated targets, along with their `up` series.
      - alert: AllotNoLeader
        expr: count by (job) (count_over_time(up{job=~"allot.*"}[1d])) unless on (job) allot_leader == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No server of {{ $labels.job }} leads, so nothing is being allocated.

      - alert: AllotServerDown
        expr: up{job=~"allot.*"} == 0 and on (job) allot_leader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The standby {{ $labels.instance }} does not answer.

      - alert: AllotStoreFailing
        expr: allot_store_healthy == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach or write its store."

      - alert: AllotSlowCycles
        expr: histogram_quantile(0.99, rate(allot_cycle_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the cycles on {{ $labels.instance }} take more than a second.

      - alert: AllotSlowCommits
        expr: histogram_quantile(0.99, rate(allot_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the commits on {{ $labels.instance }} take more than 250 ms.

      - alert: AllotRefusingCalls
        expr: sum by (job) (rate(allot_rpcs_total{code="RESOURCE_EXHAUSTED"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is overloaded or at a limit, and refuses calls."

      - alert: AllotAccessFilesFaulty
        expr: allot_access_up_to_date == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load its access file or TLS files, and uses older ones."

  - name: allot-machines
    rules:
      - alert: AllotAgentsOutOfService
        expr: max by (job) (allot_unreachable_agents + allot_unhealthy_agents) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} agents are unreachable or unhealthy."

      - alert: AllotLossPaused
        expr: max by (job) (allot_loss_paused) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Over a third of the agents are unreachable, so their work is not moved.

  - name: allot-sharing
    rules:
      - alert: AllotGuaranteeUnmet
        expr: >-
          max by (job, role, resource) (allot_role_resources{state="shortfall"}) > 0
          and on (job, role, resource) allot_role_resources{state="waiting"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.role }} lacks {{ $value }} of its guaranteed {{ $labels.resource }},
            and has work that waits for them.

      - alert: AllotQuotaWithoutEffect
        expr: max by (job, resource) (allot_quota_without_effect) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The quota on {{ $labels.resource }} has no effect, since it is not counted.

      - alert: AllotNoticesOverdue
        expr: max by (job) (allot_overdue_notices) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} allocations are held past the deadline of their reclaim notice."

      # A single offer expires too quickly to alert on, so this rule averages over time.
      - alert: AllotOffersHoarded
        expr: >-
          max by (job, role, resource) (
            sum_over_time(allot_role_resources{state="offered", revocable="false"}[10m])
            / on (job, instance, resource) group_left
            sum_over_time(allot_resources{state="total", revocable="false"}[10m])
          ) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.role }} keeps over half of the cluster's {{ $labels.resource }}
            in unanswered offers.
