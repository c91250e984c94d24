# A gang that its queue's limit can never admit must not keep others waiting.
cluster:
  nodes: [{name: n, count: 20, resources: {cpu: 64, gpu: 8}, gpu_model: H100}]
settings: {queues: [{name: small, max_per_gpu_model: {H100: 8}}, {name: big}]}
workload:
  - {name: too-big, queue: small, executors: [{name: w, count: 2, resources: {gpu: 8}, min: 2}]}
  - name: other
    queue: big
    submit_at: 60
    executors: [{name: w, count: 20, resources: {gpu: 8}, min: 20}]
expect:
  - {of: other, running: 20, at: 70}
