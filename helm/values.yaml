# Required: the image built from deploy/Dockerfile, and the model store.
image: ""
store: "" # s3://bucket/prefix
imagePullSecrets: []
rayVersion: 2.61.0 # the one in deploy/constraints.txt
runtime: torch # or onnx

# The names of Secrets that you create. The chart holds no secret.
secrets:
  tls: suremark-tls # tls.crt and tls.key, and for mutual TLS client-ca.crt
  apiKeys: suremark-keys # keys.yaml
  internal: suremark-internal # auth_token, for Ray, and scorer_secret
  aws: "" # AWS_* variables, where the service account gives no role

serviceAccount:
  annotations: {} # such as eks.amazonaws.com/role-arn
env: {} # for every container, such as AWS_ENDPOINT_URL

backbones:
  offline: false # true never asks the model hub: the backbones are in the image
  claim: "" # or in this PersistentVolumeClaim, laid out as HF_HOME

router:
  mutualTls: false
  behindMesh: false # true states that a service mesh encrypts and authenticates callers
  minReplicas: 2
  maxReplicas: 8
  targetCpuPercent: 70
  queueMessages: 256 # in each of four lanes
  queueMegabytes: 512
  resources: # the request covers one vendor who fills the queues, and the limit covers several
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 6Gi}
  service:
    type: ClusterIP
    annotations: {}

scorers:
  drawing: {cpus: 4, gpus: 0.5, minReplicas: 1, maxReplicas: 6}
  text: {cpus: 2, gpus: 0.5, minReplicas: 1, maxReplicas: 2}

head:
  resources:
    requests: {cpu: "2", memory: 8Gi}
    limits: {memory: 8Gi}
  disruptionBudget: true # a drain of the head's node waits, since losing the head stops all scoring
  # With this, scoring goes on while the head is replaced. See docs/kubernetes.md.
  faultTolerance: {} # such as {redisAddress: "redis:6379"}

# Add a key for each further kind of node.
workerGroups:
  main:
    minReplicas: 1
    maxReplicas: 4
    cpus: 8
    gpus: 1
    memory: 32Gi
    nodeSelector: {}
    tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]

# Naming item files starts a RayJob, on a cluster of its own that ends with it.
retraining:
  items: []
  arguments: [] # such as --promote
  run: "1" # change it to run again
  workerGroup: main
  workers: 1

networkPolicy:
  enabled: true
  vendors: [] # who may reach the router; empty is anyone
  operator:
    - namespaceSelector: {}
      podSelector: {matchLabels: {app.kubernetes.io/component: kuberay-operator}}
  prometheus:
    - namespaceSelector: {}
      podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}

monitoring:
  enabled: true # needs the Prometheus Operator's CRDs
  labels: {} # that your Prometheus selects on
  dashboardLabels: {grafana_dashboard: "1"}
