# One executor spans its queue's guarantee and a loan. It cannot keep the lender from its own
# guarantee.
cluster:
  nodes: [{name: n, resources: {cpu: 64, gpu: 8}}]
settings: {queues: [{name: a, guaranteed: {gpu: 7}}, {name: b, guaranteed: {gpu: 1}}]}
workload:
  - {name: borrower, queue: b, executors: [{name: w, count: 1, resources: {cpu: 1, gpu: 8}}]}
  - name: train
    queue: a
    submit_at: 60
    executors: [{name: w, count: 1, resources: {cpu: 1, gpu: 7}}]
expect:
  - {of: train, running: 1, at: 150}
  - {of: borrower, evicted: 1}
