# The scorers on a Ray cluster of your own: `serve deploy deploy/serve.yaml`.
# Every node needs Suremark, the store's credentials and SUREMARK_SCORER_SECRET. The Helm chart renders its own config.
# For a scorer without a GPU, set num_gpus to 0 and SUREMARK_DEVICE to cpu.
http_options: {host: 127.0.0.1, port: 8000}
grpc_options:
  port: 9000
  grpc_servicer_functions: [suremark.v1.scoring_pb2_grpc.add_ScoringServicer_to_server]
applications:
  - name: drawing
    route_prefix: /drawing
    import_path: suremark_services.deployments:application
    args: {kind: drawing, store: "s3://scoring/models"}
    runtime_env: {env_vars: {SUREMARK_DEVICE: cuda}}
    deployments:
      - name: scorer
        ray_actor_options: {num_cpus: 4, num_gpus: 0.5}
        max_surge_percent: 25
        autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 2}
  - name: text
    route_prefix: /text
    import_path: suremark_services.deployments:application
    args: {kind: text, store: "s3://scoring/models"}
    runtime_env: {env_vars: {SUREMARK_DEVICE: cuda}}
    deployments:
      - name: scorer
        ray_actor_options: {num_cpus: 2, num_gpus: 0.5}
        max_surge_percent: 25
        autoscaling_config: {min_replicas: 1, max_replicas: 2, target_ongoing_requests: 2}
