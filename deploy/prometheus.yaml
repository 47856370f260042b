# Outside Kubernetes. In it, the chart's PodMonitors and PrometheusRule take this file's place.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: suremark-router
    static_configs:
      - targets: ["127.0.0.1:9464"]
  - job_name: suremark-ray # for the count of replicas: `ray start --metrics-export-port=8080`
    authorization: {credentials_file: ray-token} # beside this file, holding RAY_AUTH_TOKEN
    static_configs:
      - targets: ["127.0.0.1:8080"]
