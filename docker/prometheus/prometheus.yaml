global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [rules.yaml]

# Use one job per cluster. The rules and the dashboard select jobs whose name starts with "allot".
scrape_configs:
  - job_name: allot
    static_configs:
      - targets: [allotd:7457]
  # The DNS name `replicas` resolves only with the etcd profile.
  - job_name: allot-etcd
    dns_sd_configs:
      - {names: [replicas], type: A, port: 7457}
