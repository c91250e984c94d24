# The victim holds the fixed port.
cluster:
  nodes: [{name: n0, resources: {cpu: 8}, labels: {kubernetes.io/hostname: n0}, ports: 31000-31010}]
settings: {queues: [{name: default}]}
workload:
  - {name: low, executors: [{name: w, count: 1, resources: {cpu: 1}, ports: {p: 31001}}]}
  - name: high
    priority: 100
    submit_at: 60
    executors: [{name: w, count: 1, resources: {cpu: 1}, ports: {p: 31001}}]
expect:
  - {of: high, running: 1, at: 150}
  - {of: low, evicted: 1}
