# The gang has affinity to itself by rack, and the first rack is too small.
cluster:
  nodes:
    - {name: a, count: 1, resources: {cpu: 32, gpu: 8}, labels: {rack: a}}
    - {name: b, count: 2, resources: {cpu: 32, gpu: 8}, labels: {rack: b}}
settings: {queues: [{name: default}]}
workload:
  - name: g
    labels: {job: g}
    executors:
      - name: w
        count: 2
        min: 2
        resources: {cpu: 8, gpu: 8}
        affinity:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {labelSelector: {matchLabels: {job: g}}, topologyKey: rack}
expect:
  - {of: g, running: 2, at: 10, nodes: [b-0, b-1]}
