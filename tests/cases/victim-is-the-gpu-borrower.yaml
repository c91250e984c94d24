# Only GPUs are short. The queue that borrows CPUs keeps its guaranteed GPUs; the GPU borrower goes.
cluster:
  nodes: [{name: n, count: 2, resources: {cpu: 64, gpu: 4}}]
settings:
  queues:
    - {name: a, guaranteed: {gpu: 4}}
    - {name: b, guaranteed: {cpu: 8, gpu: 4}}
    - {name: c}
workload:
  - {name: borrower, queue: c, executors: [{name: w, count: 1, resources: {cpu: 1, gpu: 4}}]}
  - name: train-b
    queue: b
    submit_at: 10
    executors: [{name: w, count: 1, resources: {cpu: 1, gpu: 4}}]
  - {name: etl, queue: b, submit_at: 10, executors: [{name: w, count: 1, resources: {cpu: 20}}]}
  - name: train-a
    queue: a
    submit_at: 60
    executors: [{name: w, count: 1, resources: {cpu: 1, gpu: 4}}]
expect:
  - {of: train-a, running: 1, at: 150}
  - {of: train-b, evicted: 0}
  - {of: borrower, evicted: 1}
