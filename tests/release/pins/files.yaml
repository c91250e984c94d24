cluster:
  nodes:
    name: required
    resources: required
    count: null
    gpu_vendor: null
    gpu_model: ''
    ports: []
    labels: null
    taints: {key: required, value: '', effect: NoSchedule}
    schedulable: true
workload:
  name: required
  executors:
    name: required
    resources: required
    count: 1
    min: 0
    gpu_vendor: null
    gpu_models: null
    ports: null
    node_selector: null
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            matchExpressions: {key: required, operator: required, values: null}
            matchFields: {key: required, operator: required, values: null}
        preferredDuringSchedulingIgnoredDuringExecution:
          weight: required
          preference:
            matchExpressions: {key: required, operator: required, values: null}
            matchFields: {key: required, operator: required, values: null}
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          topologyKey: required
          labelSelector:
            matchLabels: null
            matchExpressions: {key: required, operator: required, values: null}
          namespaces: null
          namespaceSelector:
            matchLabels: null
            matchExpressions: {key: required, operator: required, values: null}
        preferredDuringSchedulingIgnoredDuringExecution:
          weight: required
          podAffinityTerm:
            topologyKey: required
            labelSelector:
              matchLabels: null
              matchExpressions: {key: required, operator: required, values: null}
            namespaces: null
            namespaceSelector:
              matchLabels: null
              matchExpressions: {key: required, operator: required, values: null}
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          topologyKey: required
          labelSelector:
            matchLabels: null
            matchExpressions: {key: required, operator: required, values: null}
          namespaces: null
          namespaceSelector:
            matchLabels: null
            matchExpressions: {key: required, operator: required, values: null}
        preferredDuringSchedulingIgnoredDuringExecution:
          weight: required
          podAffinityTerm:
            topologyKey: required
            labelSelector:
              matchLabels: null
              matchExpressions: {key: required, operator: required, values: null}
            namespaces: null
            namespaceSelector:
              matchLabels: null
              matchExpressions: {key: required, operator: required, values: null}
    tolerations: {key: '', operator: Equal, value: '', effect: '', tolerationSeconds: null}
    topology_spread_constraints:
      topologyKey: required
      maxSkew: required
      whenUnsatisfiable: DoNotSchedule
      labelSelector:
        matchLabels: null
        matchExpressions: {key: required, operator: required, values: null}
      minDomains: 1
      nodeAffinityPolicy: Honor
      nodeTaintsPolicy: Ignore
    constraints: []
    max_per_node: null
    image: null
    command: null
    env: null
    mounts: {host: required, path: required, read_only: false}
    shm: null
    fake: {exit_code: 0}
    kubernetes: null
    mesos: null
    leader: false
    retries: 3
    max_runtime: null
    grace_period: 30.0
    preemptible: true
    runs_for: null
  queue: default
  priority: 0
  labels: null
  annotations: null
  on_failure: null
  submit_at: 0.0
settings:
  scoring: {policy: binpack, weights: null}
  reservations: {enabled: true, delay: 2.0, timeout: 7200.0, max_fraction: 0.1}
  offers: {short_refusal: 5.0, long_refusal: 3600.0, revive_interval: 1.0, max_hold: 60.0}
  failures:
    backoff: 1.0
    max_backoff: 300.0
    confirm_timeout: 30.0
    lost_after: 300.0
    set_aside_after: 3
    set_aside_for: 300.0
    set_aside_max_fraction: 0.1
  maintenance: {close_before: 3600.0, drain_before: 60.0}
  preemption: {enabled: true, delay: 30.0}
  gangs: {timeout: 900.0}
  queues:
    name: required
    weight: 1.0
    guaranteed: null
    max: null
    max_per_gpu_model: null
    max_applications: null
    order: null
    max_priority: null
    namespace: null
    mesos_user: null
    pod_namespaces: null
    queues: []
  server:
    tls_certificate: null
    tls_key: null
    users: {name: required, token_file: required, queues: [], admin: false}
    allowed_mounts: []
    open_reads: false
    max_body_bytes: 4194304
    max_executors: 1000000
    keep_finished: 604800.0
    check_invariants_every: 60.0
    cluster_id: offerkit
    partition_label: offerkit/partition
    log_format: plain
    log_level: info
  fake: {offers: kubernetes}
  kubernetes:
    kubeconfig: null
    context: null
    scheduler_name: offerkit
    namespace: null
    default_image: busybox:1.37
    gpu_model_label: nvidia.com/gpu.product
    host_ports: [[31000, 32000]]
    keep_finished_pods: 600.0
    keep_failed_pods: 86400.0
    lease_namespace: kube-system
    lease_seconds: 15
    writers: 8
    application_keys: {label: null, annotation: null}
    queue_keys: {label: null, annotation: null}
    group_keys: {label: null, annotation: null}
    leader_groups: [driver, spark-driver]
  mesos:
    master: null
    name: offerkit
    user: null
    roles: ['*']
    principal: null
    secret_file: null
    failover_timeout: 1209600.0
    containerizer: mesos
    gpu_model_attribute: gpu_model
    silence_timeout: 75.0
    agents_every: 10.0
    reconcile_every: 300.0
