apiVersion: ray.io/v1
kind: RayService
metadata:
  name: {{ include "suremark.name" . }}
spec:
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    grpc_options:
      port: 9000
      grpc_servicer_functions: [suremark.v1.scoring_pb2_grpc.add_ScoringServicer_to_server]
    applications:
      {{- range $kind, $scorer := .Values.scorers }}
      - name: {{ $kind }}
        route_prefix: /{{ $kind }}
        import_path: suremark_services.deployments:application
        args: {kind: {{ $kind }}, store: {{ quote $.Values.store }}}
        {{- if $scorer.gpus }}
        runtime_env: {env_vars: {SUREMARK_DEVICE: cuda}} # so that a replica without its GPU fails, and is not slow
        {{- end }}
        deployments:
          - name: scorer
            ray_actor_options: {num_cpus: {{ $scorer.cpus }}, num_gpus: {{ $scorer.gpus }}}
            autoscaling_config:
              min_replicas: {{ $scorer.minReplicas }}
              max_replicas: {{ $scorer.maxReplicas }}
              target_ongoing_requests: 2
      {{- end }}
  serveService: # headless, so that the router learns the address of each pod, and calls them in turn
    spec: {type: ClusterIP, clusterIP: None}
  rayClusterConfig:
    enableInTreeAutoscaling: true
    autoscalerOptions:
      securityContext: {{ include "suremark.unprivileged" . }}
    {{- include "suremark.rayCluster" (dict "root" . "groups" .Values.workerGroups) | nindent 4 }}
