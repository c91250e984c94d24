# Two members go on each node.
cluster:
  nodes:
    - {name: a, resources: {cpu: 32, gpu: 8}, labels: {zone: a, kubernetes.io/hostname: a}}
    - {name: b, resources: {cpu: 32, gpu: 8}, labels: {zone: b, kubernetes.io/hostname: b}}
settings: {queues: [{name: default}]}
workload:
  - name: g
    labels: {job: g}
    executors:
      - name: w
        count: 4
        min: 4
        resources: {cpu: 1, gpu: 1}
        topology_spread_constraints:
          - maxSkew: 1
            topologyKey: zone
            whenUnsatisfiable: DoNotSchedule
            labelSelector: {matchLabels: {job: g}}
expect:
  - {of: g, running: 4, at: 10}
