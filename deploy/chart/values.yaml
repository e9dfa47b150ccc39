image:
  # Required. A released chart names the image that was released with it.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The Secret whose keys become the environment: what `ci-bot setup --env-file` writes, and
# VALKEY_PASSWORD, of letters and digits. Without the chart's Valkey, CI_BOT_REDIS_URL instead.
existingSecret: ci-bot

# app.yaml. With an ingress, public_url follows from its host.
settings:
  log_format: json

web:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}

worker:
  replicas: 2
  resources:
    requests: {cpu: "1", memory: 1Gi, ephemeral-storage: 4Gi}
    limits: {memory: 4Gi}
  cacheSize: 10Gi
  # For a live dry run with `kubeconfig: in-cluster`. Without one, no pod gets a token.
  serviceAccountName: ""
  # By the length of the queue, in place of `replicas`. It needs KEDA.
  autoscaling:
    enabled: false
    maxReplicas: 10
    kedaNamespace: keda

valkey:
  enabled: true
  storage: 4Gi
  storageClassName: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

# It routes only /webhooks/ and /reports/. With polling, only links to reports need it.
ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true
  # Where workers may connect: the forge, the sources of charts, any proxy.
  egressPorts: [443]
  # The port of your own Valkey or Redis, if the chart's is off.
  redisPort: 6379

# For the receivers and workers: a private CA, or a key as a file.
extraVolumes: []
extraVolumeMounts: []

nodeSelector: {}
tolerations: []
