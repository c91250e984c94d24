image:
  repository: offerkit # Your registry's name for the image.
  tag: "" # The chart's appVersion if empty. To pin a digest: 0.1.0@sha256:…
  pullSecrets: [] # Names of Secrets. Each Secret in this file is in the release's namespace.

# The admin's token. Give one of the two.
token:
  secret: {name: "", key: token} # After a change to it, restart the pods.
  value: "" # At least 16 characters, as from `openssl rand -hex 32`.

# The settings file; see docs/settings.md. A change reaches the servers within a minute or two,
# without a restart. A change to a key that needs one replaces the pods.
# offerkit gets the right to make pods in each namespace that is named here, by `kubernetes` or
# by a queue, so those must exist. Each release in a cluster needs its own `scheduler_name`.
settings:
  kubernetes:
    namespace: default # Where submitted applications run, unless their queue names another.

# Secrets to mount, each as the folder /etc/secrets/NAME: for the `token_file` of
# `settings.server.users`, or for an `sslrootcert` in the database's URL.
secrets: []

# A Secret of the type kubernetes.io/tls, with which the API serves HTTPS.
# After its certificate is renewed, restart the pods.
tlsSecret: ""

# PostgreSQL, which allows a standby. Give `url` or `urlSecret`; with neither, the state is on a volume.
database:
  url: "" # Without the password, as in postgresql://offerkit@db.example/offerkit
  urlSecret: {name: "", key: url} # This one may hold the password.
  passwordSecret: {name: "", key: password} # A change needs no restart.

# The volume, where there is no database. Its claim outlasts the release.
storage:
  size: 5Gi
  className: "" # The cluster's default if empty.

replicas: null # 1 on a volume, and 2 with a database. 0 stops offerkit, and leaves executors running.
paused: false # Reconcile and launch nothing, as after a restore.
ipv6: false # Set it where a pod's first address is IPv6.

# Whether offerkit may create and delete resource claims in every namespace. It needs that for
# other people's pods whose extended resource, such as nvidia.com/gpu, a DeviceClass serves.
extendedResources: true

# For the Prometheus operator. Without it, scrape the pods behind the Service NAME-metrics.
monitoring:
  podMonitor: false
  rules: "" # Makes a PrometheusRule: --set-file monitoring.rules=config/monitoring/alerts.yaml
  labels: {} # Those by which your Prometheus selects the two.
  tlsConfig: {} # The PodMonitor's, with HTTPS: the `ca` and a `serverName` of the certificate.

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {cpu: "2", memory: 2Gi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: "" # If empty and with a database, the chart makes a class just below the system's.
