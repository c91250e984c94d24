# A queue is over its CPU guarantee, CPUs are idle, and it has none of its guaranteed GPUs.
cluster:
  nodes: [{name: n, resources: {cpu: 64, gpu: 8}}]
settings:
  queues:
    - {name: a, guaranteed: {cpu: 8, gpu: 4}}
    - {name: b, guaranteed: {cpu: 4, gpu: 4}}
workload:
  - {name: etl, queue: a, executors: [{name: w, count: 1, resources: {cpu: 10}}]}
  - {name: borrower, queue: b, executors: [{name: w, count: 8, resources: {cpu: 1, gpu: 1}}]}
  - name: train
    queue: a
    submit_at: 60
    executors: [{name: w, count: 1, resources: {cpu: 1, gpu: 4}}]
expect:
  - {of: train, running: 1, at: 150}
  - {of: borrower, evicted: 4}
