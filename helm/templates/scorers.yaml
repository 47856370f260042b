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
        runtime_env:
          env_vars:
            {{ include "suremark.device" $scorer.gpus }}
        deployments:
          - name: scorer
            ray_actor_options: {num_cpus: {{ $scorer.cpus }}, num_gpus: {{ $scorer.gpus }}}
            max_surge_percent: 25 # an old replica stops only once its replacement has started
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
    {{- with .Values.head.faultTolerance }}
    gcsFaultToleranceOptions: {{ toJson . }}
    {{- end }}
    {{- include "suremark.rayCluster" (dict "root" . "groups" .Values.workerGroups) | nindent 4 }}
{{- if .Values.head.disruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "suremark.name" . }}-head
spec:
  minAvailable: 1 # Kubernetes cannot work out maxUnavailable for the pods of a RayCluster
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "suremark.selector" (list . "ray") | nindent 6 }}
      ray.io/node-type: head
    # KubeRay gives this label to a RayService's pods alone, so a retraining job's head is not counted.
    matchExpressions: [{key: ray.io/serve, operator: Exists}]
{{- end }}
