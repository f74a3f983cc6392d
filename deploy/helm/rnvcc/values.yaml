# Values name Secrets, and never hold a secret themselves.

image:
  # Where you pushed rnvcc-server and rnvcc-worker, such as registry.example/tools. Required.
  registry: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

server:
  # More than one need queue.url and store.url.
  replicas: 1
  # How clients reach the farm, for their join strings. By default the Service's name.
  url: ""
  # A kubernetes.io/tls Secret for that name, to use in place of the farm's own CA.
  tlsSecret: ""
  drainSeconds: 30
  cacheSize: 20G
  volume:
    size: 25Gi
    storageClass: ""
  service:
    type: ClusterIP
    port: 7433
    annotations: {}
  resources:
    requests: {cpu: 1, memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  extraArgs: []

# Valkey or Redis.
queue:
  # redis://HOST:PORT, rediss://HOST:PORT or redis+sentinel://HOST:PORT,HOST:PORT/MASTER
  url: ""
  # A Secret with the key `password`.
  passwordSecret: ""

# S3.
store:
  # s3://BUCKET/PREFIX
  url: ""
  region: us-east-1
  # For a service other than Amazon's.
  endpoint: ""
  # A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  credentialsSecret: ""

# What a pool has unless it says otherwise.
worker:
  enabled: true
  replicas: 1
  # A Secret whose key `join` is a worker's join string. By default RELEASE-worker.
  joinSecret: ""
  # A whole image name, for an image that also has a CUDA toolkit, say.
  image: ""
  # GPUs for each worker.
  gpus: 0
  # How long a worker that is told to stop may take to finish its stages.
  drainSeconds: 600
  cacheSize: 10G
  # A worker has a slot for each core of its limit, and keeps its stages within its memory limit.
  resources:
    limits: {cpu: 8, memory: 32Gi}
  nodeSelector: {}
  tolerations: []
  runtimeClassName: ""
  extraArgs: []
  # Needs KEDA, and `metrics` below.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 20
    # The waiting and running stages that call for one worker: its slots, or its GPUs.
    stagesPerWorker: 8
    processor: x86_64
    # For a pool with GPUs, a regular expression for their kind, as /metrics names it.
    gpu: .+
    scaleDownSeconds: 300

pools:
  cpu: {}
  gpu:
    enabled: false
    gpus: 1
    tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
    autoscaling: {stagesPerWorker: 2, maxReplicas: 4}

metrics:
  # Makes a ServiceMonitor, for the Prometheus Operator.
  enabled: false
  # A Secret with the keys `token` and `ca.pem`. By default RELEASE-metrics.
  secret: ""
  labels: {}
  # Where KEDA reaches that Prometheus.
  prometheusUrl: http://prometheus-operated.monitoring:9090
