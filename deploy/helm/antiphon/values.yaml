# See docs/deploy.md. A key that is not in this file is refused.

image:
  # Build deploy/Dockerfile and push it to a registry of your own.
  repository: antiphon
  # The chart's appVersion by default. A pool with GPUs takes this tag with "-cuda".
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret of yours, which must exist first. It holds ANTIPHON_DATABASE_URL, ANTIPHON_LINK_SECRET
# and ANTIPHON_ENCRYPTION_KEY. Gateways get any other variables in it too.
secretName: antiphon

region: default
# Regions whose workers take calls when this one's are full, in order.
spillOver: []

migration:
  # Turn it off in all but one of the releases that share a database, and upgrade that one first.
  enabled: true

gateway:
  # Each needs a node of its own, for its UDP ports.
  replicas: 2
  # Media processes. Request a core for each, and one more.
  media: 2
  models: [antiphon-composed, echo]
  # As in a configuration file, such as {backend_url: "http://vllm:8000/v1"}. No secrets.
  settings: {}
  env: []
  udp:
    # The first of `media` ports on the node. Open them in its firewall.
    port: 3478
    # Reads the node's public address from the Kubernetes API, which takes a ClusterRole.
    # Otherwise clients are sent to its internal address.
    lookUpAddress: true
  # How long calls may go on once a gateway is asked to stop.
  drainSeconds: 600
  maxUnavailable: 1
  resources:
    # No CPU limit: throttling would make frames late.
    requests: {cpu: "3", memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

service:
  port: 80
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: antiphon-tls
  annotations: {}

# For the Prometheus operator. The Secret must hold ANTIPHON_METRICS_KEY.
podMonitor:
  enabled: false
  labels: {}

# Each pool is a Deployment, with what it lacks taken from workerDefaults. Its name has at most
# ten characters, and null removes it.
workers:
  cpu: {}

workerDefaults:
  replicas: 2
  models: [antiphon-composed, echo]
  # What rollouts know the pool by. The image's tag by default.
  version: ""
  # Sessions of each model on each worker.
  capacity: 2
  gpus: 0
  imageTag: ""
  settings: {}
  env: []
  # How long a worker may take to move its calls away.
  drainSeconds: 600
  # How long the first start may take to download and convert the models.
  startSeconds: 1800
  # A ReadWriteMany claim that keeps the models. Otherwise each new pod downloads them.
  cacheClaim: ""
  maxUnavailable: 1
  # Pods above `replicas` in an upgrade. With no spare GPU, use 0 and leave a worker's room free.
  maxSurge: 1
  resources:
    requests: {cpu: "2", memory: 3Gi}
  nodeSelector: {}
  tolerations: []
  runtimeClassName: ""
  podAnnotations: {}
  # Needs KEDA. It keeps `freeSlots` of the pool's first model free, with at least `replicas`.
  autoscaling:
    enabled: false
    freeSlots: 4
    maxReplicas: 20
