# The victim itself is what rules the node out.
cluster:
  nodes:
    - {name: n0, resources: {cpu: 8}, labels: {kubernetes.io/hostname: n0}}
    - {name: n1, resources: {cpu: 8}, labels: {kubernetes.io/hostname: n1}}
settings: {queues: [{name: default}]}
workload:
  - name: low
    labels: {kind: solo}
    executors:
      - &solo
        name: w
        count: 2
        resources: {cpu: 1}
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {labelSelector: {matchLabels: {kind: solo}}, topologyKey: kubernetes.io/hostname}
  - name: high
    labels: {kind: solo}
    priority: 100
    submit_at: 60
    executors: [{<<: *solo, count: 1}]
expect:
  - {of: high, running: 1, at: 150}
  - {of: low, evicted: 1}
