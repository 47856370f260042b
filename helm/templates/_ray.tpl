{{/* Takes a number of GPUs. Left to choose, a process would run slowly on the CPU when its GPU is missing, and
would use its node's GPU when it was given no share of it. */}}
{{- define "suremark.device" -}}
SUREMARK_DEVICE: {{ if . }}cuda{{ else }}cpu{{ end }}
{{- end }}

{{/* The pod of a Ray node. Takes a dict of root, resources, and for a worker its group. */}}
{{- define "suremark.rayPod" -}}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- include "suremark.selector" (list .root "ray") | nindent 4 }}
spec:
  serviceAccountName: {{ include "suremark.name" .root }}
  {{- include "suremark.pod" .root | nindent 2 }}
  {{- with .group }}
  automountServiceAccountToken: false # the account may change the cluster, which only the head's autoscaler needs
  nodeSelector: {{ toJson (.nodeSelector | default dict) }}
  tolerations: {{ toJson (.tolerations | default list) }}
  {{- end }}
  containers:
    - name: ray
      {{- include "suremark.container" .root | nindent 6 }}
        - {name: SUREMARK_RUNTIME, value: {{ $values.runtime }}}
        - {name: RAY_worker_niceness, value: "5"} # at Ray's 15, bulk work has little room left in which to give way
        - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
        - {name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9"}
        {{- if or $values.backbones.offline $values.backbones.claim }}
        - {name: HF_HUB_OFFLINE, value: "1"}
        {{- end }}
      resources: {{ toJson .resources }}
      ports:
        - {name: serve, containerPort: 8000}
        - {name: serve-grpc, containerPort: 9000}
        - {name: metrics, containerPort: 8080}
        {{- if not .group }}
        - {name: gcs-server, containerPort: 6379}
        - {name: dashboard, containerPort: 8265}
        {{- end }}
  {{- with $values.backbones.claim }}
      volumeMounts: [{name: backbones, mountPath: /backbones, readOnly: true}]
  volumes: [{name: backbones, persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}}]
  {{- end }}
{{- end }}

{{/* A RayCluster's spec. Takes a dict of root and groups. */}}
{{- define "suremark.rayCluster" -}}
{{- $root := .root -}}
rayVersion: {{ quote $root.Values.rayVersion }}
authOptions: {mode: token, secretName: {{ quote $root.Values.secrets.internal }}}
headGroupSpec:
  rayStartParams: {num-cpus: "0"}
  template:
    {{- include "suremark.rayPod" (dict "root" $root "resources" $root.Values.head.resources) | nindent 4 }}
workerGroupSpecs:
  {{- range $name, $group := .groups }}
  {{- $size := dict "cpu" (toString $group.cpus) "memory" $group.memory }}
  {{- if $group.gpus }}{{ $_ := set $size "nvidia.com/gpu" (toString $group.gpus) }}{{ end }}
  - groupName: {{ quote $name }}
    replicas: {{ $group.minReplicas }}
    minReplicas: {{ $group.minReplicas }}
    maxReplicas: {{ $group.maxReplicas }}
    rayStartParams: {}
    template:
      {{- $resources := dict "requests" $size "limits" $size }}
      {{- include "suremark.rayPod" (dict "root" $root "resources" $resources "group" $group) | nindent 6 }}
  {{- end }}
{{- end }}
