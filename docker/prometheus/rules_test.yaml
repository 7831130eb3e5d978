# promtool test rules rules_test.yaml
rule_files: [rules.yaml]

tests:
  - name: A failover is quiet; a cluster with only standbys, or with no server up, is not
    interval: 1m
    input_series:
      - {series: 'up{job="allot-failover", instance="a"}', values: 1 1 0x20}
      - {series: 'up{job="allot-failover", instance="b"}', values: 1x22}
      - {series: 'allot_leader{job="allot-failover", instance="a"}', values: 1 1 stale}
      - {series: 'allot_leader{job="allot-failover", instance="b"}', values: 0 0 0 1x20}
      - {series: 'up{job="allot-standbys", instance="c"}', values: 1x22}
      - {series: 'allot_leader{job="allot-standbys", instance="c"}', values: 0x22}
      - {series: 'up{job="allot-down", instance="d"}', values: 0x22}
      - {series: 'up{job="node", instance="e"}', values: 0x22}
    alert_rule_test:
      - alertname: AllotNoLeader
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: allot-standbys}
            exp_annotations:
              summary: No server of allot-standbys leads, so nothing is being allocated.
          - exp_labels: {severity: critical, job: allot-down}
            exp_annotations:
              summary: No server of allot-down leads, so nothing is being allocated.
      - alertname: AllotServerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: allot-failover, instance: a}
            exp_annotations: {summary: The standby a does not answer.}

  - name: A cluster whose targets have left service discovery has no leader
    interval: 1m
    input_series:
      - {series: 'up{job="allot-dns", instance="a"}', values: 1 1 stale}
      - {series: 'allot_leader{job="allot-dns", instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - alertname: AllotNoLeader
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: critical, job: allot-dns}
            exp_annotations:
              summary: No server of allot-dns leads, so nothing is being allocated.

  - name: Quota that has no effect
    interval: 1m
    input_series:
      - {series: 'allot_quota_without_effect{job="allot", resource="gpus"}', values: 1x10}
    alert_rule_test:
      - alertname: AllotQuotaWithoutEffect
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: allot, resource: gpus}
            exp_annotations:
              summary: The quota on gpus has no effect, since it is not counted.

  - name: Faults that a server reports of itself
    interval: 1m
    input_series:
      - {series: 'allot_store_healthy{instance="a"}', values: 0x10}
      - {series: 'allot_store_healthy{instance="b"}', values: 1x10}
      - {series: 'allot_access_up_to_date{instance="a"}', values: 1x7 0x2}
      - {series: 'allot_access_up_to_date{instance="b"}', values: 0x10}
    alert_rule_test:
      - alertname: AllotStoreFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a cannot reach or write its store.}
      - alertname: AllotAccessFilesFaulty
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: b cannot load its access file or TLS files, and uses older ones.

  - name: 5% slow is too many, and 0.5% is not
    interval: 1m
    input_series:
      - {series: 'allot_cycle_duration_seconds_bucket{instance="a", le="1"}', values: 0+950x20}
      - {series: 'allot_cycle_duration_seconds_bucket{instance="b", le="1"}', values: 0+995x20}
      - {series: 'allot_cycle_duration_seconds_bucket{instance="a", le="10"}', values: 0+1000x20}
      - {series: 'allot_cycle_duration_seconds_bucket{instance="b", le="10"}', values: 0+1000x20}
      - {series: 'allot_cycle_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x20}
      - {series: 'allot_cycle_duration_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x20}
      - {series: 'allot_commit_duration_seconds_bucket{instance="a", le="0.25"}', values: 0+995x20}
      - {series: 'allot_commit_duration_seconds_bucket{instance="b", le="0.25"}', values: 0+950x20}
      - {series: 'allot_commit_duration_seconds_bucket{instance="a", le="1"}', values: 0+1000x20}
      - {series: 'allot_commit_duration_seconds_bucket{instance="b", le="1"}', values: 0+1000x20}
      - {series: 'allot_commit_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x20}
      - {series: 'allot_commit_duration_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - alertname: AllotSlowCycles
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Over 1% of the cycles on a take more than a second.}
      - alertname: AllotSlowCommits
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: Over 1% of the commits on b take more than 250 ms.}

  - name: Only refusals for load count
    interval: 1m
    input_series:
      - {series: 'allot_rpcs_total{job="allot-a", code="RESOURCE_EXHAUSTED"}', values: 0+120x20}
      - {series: 'allot_rpcs_total{job="allot-b", code="RESOURCE_EXHAUSTED"}', values: 0+6x20}
      - {series: 'allot_rpcs_total{job="allot-b", code="NOT_FOUND"}', values: 0+120x20}
    alert_rule_test:
      - alertname: AllotRefusingCalls
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: allot-a}
            exp_annotations: {summary: "allot-a is overloaded or at a limit, and refuses calls."}

  - name: A guarantee matters only while work waits for that resource
    interval: 1m
    input_series:
      - {series: 'allot_role_resources{role="ml", resource="gpus", state="shortfall"}', values: 3x20}
      - {series: 'allot_role_resources{role="ml", resource="gpus", state="waiting"}', values: 8x20}
      - {series: 'allot_role_resources{role="ci", resource="gpus", state="shortfall"}', values: 3x20}
      - {series: 'allot_role_resources{role="ci", resource="cpus", state="waiting"}', values: 8x20}
    alert_rule_test:
      - {alertname: AllotGuaranteeUnmet, eval_time: 14m, exp_alerts: []}
      - alertname: AllotGuaranteeUnmet
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, role: ml, resource: gpus}
            exp_annotations:
              summary: ml lacks 3 of its guaranteed gpus, and has work that waits for them.

  - name: Overdue notices, until they are answered
    interval: 1m
    input_series:
      - {series: 'allot_overdue_notices{job="allot"}', values: 2x9 0x5}
    alert_rule_test:
      - alertname: AllotNoticesOverdue
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: allot}
            exp_annotations:
              summary: 2 allocations are held past the deadline of their reclaim notice.
      - {alertname: AllotNoticesOverdue, eval_time: 11m, exp_alerts: []}

  - name: Hoarding shows through its gaps, and a passing large offer does not
    interval: 1m
    input_series:
      - series: allot_resources{resource="cpus", state="total", revocable="false"}
        values: 100x20
      - series: allot_role_resources{role="slow", resource="cpus", state="offered", revocable="false"}
        values: 90x5 stale 90x5 stale 90x6
      - series: allot_role_resources{role="quick", resource="cpus", state="offered", revocable="false"}
        values: _x6 100 stale _x5 100 stale
    alert_rule_test:
      - alertname: AllotOffersHoarded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, role: slow, resource: cpus}
            exp_annotations:
              summary: slow keeps over half of the cluster's cpus in unanswered offers.

  - name: A reboot is no alert, and a third of the machines falling silent is
    interval: 1m
    input_series:
      - {series: 'allot_unreachable_agents{job="allot"}', values: 1x5 0x4 3x20}
      - {series: 'allot_unhealthy_agents{job="allot"}', values: 0x30}
      - {series: 'allot_loss_paused{job="allot"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: AllotAgentsOutOfService, eval_time: 20m, exp_alerts: []}
      - alertname: AllotAgentsOutOfService
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning, job: allot}
            exp_annotations:
              summary: 3 agents are unreachable or unhealthy.
      - alertname: AllotLossPaused
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, job: allot}
            exp_annotations:
              summary: Over a third of the agents are unreachable, so their work is not moved.
