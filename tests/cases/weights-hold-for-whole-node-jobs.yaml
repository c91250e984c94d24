# Two nodes, three queues. The queue of weight 10 must get a node when the first one frees.
cluster:
  nodes: [{name: gpu, count: 2, resources: {cpu: 64, memory: 512Gi, gpu: 8}}]
settings: {queues: [{name: a}, {name: b}, {name: c, weight: 10}]}
workload:
  - name: a
    queue: a
    submit_at: 0
    executors: [{name: w, count: 20, resources: {gpu: 8}, runs_for: 6h}]
  - name: b
    queue: b
    submit_at: 1
    executors: [{name: w, count: 20, resources: {gpu: 8}, runs_for: 6h}]
  - name: c
    queue: c
    submit_at: 2
    executors: [{name: w, count: 20, resources: {gpu: 8}, runs_for: 6h}]
expect:
  - {of: c, running: [1, 2], at: 21660}
