# For one machine. In a fleet, list or discover every gateway: workers are not scraped.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: antiphon
    authorization:
      # A file beside this one, which holds the value of ANTIPHON_METRICS_KEY.
      credentials_file: metrics-key
    static_configs:
      - targets: ["127.0.0.1:8000"]
