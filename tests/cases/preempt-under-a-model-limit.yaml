# The queue's limit by GPU model is what is full.
cluster:
  nodes:
    - {name: a, count: 3, resources: {cpu: 32, gpu: 8}, gpu_model: A100}
    - {name: h, count: 2, resources: {cpu: 32, gpu: 8}, gpu_model: H100}
settings: {queues: [{name: q, max_per_gpu_model: {A100: 16, H100: 8}}]}
workload:
  - name: low
    queue: q
    executors:
      - {name: master, count: 1, min: 1, resources: {cpu: 1, gpu: 8}}
      - {name: worker, count: 2, min: 2, resources: {cpu: 1, gpu: 8}}
  - name: high
    queue: q
    priority: 100
    submit_at: 60
    executors:
      - {name: master, count: 1, min: 1, resources: {cpu: 1, gpu: 8}}
      - {name: worker, count: 2, min: 2, resources: {cpu: 1, gpu: 8}}
expect:
  - {of: high, running: 3, at: 150}
  - {of: low, evicted: 3}
