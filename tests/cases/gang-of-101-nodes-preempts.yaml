# A gang may need any number of nodes.
cluster:
  nodes: [{name: n, count: 110, resources: {cpu: 8, gpu: 8}}]
settings: {queues: [{name: default}]}
workload:
  - {name: low, executors: [{name: w, count: 110, resources: {gpu: 8}}]}
  - name: high
    priority: 100
    submit_at: 60
    executors: [{name: w, count: 101, resources: {gpu: 8}, min: 101}]
expect:
  - {of: high, running: 101, at: 150}
  - {of: low, evicted: 101}
