# The gang waits behind a job that outlasts its reservation. Small jobs must not then overtake it
# for ever.
cluster:
  nodes: [{name: n, count: 1, resources: {cpu: 64, gpu: 8}}]
settings: {queues: [{name: default}]}
workload:
  - {name: long, executors: [{name: w, count: 1, resources: {gpu: 6}, runs_for: 3h}]}
  - name: big
    submit_at: 10
    executors: [{name: w, count: 2, resources: {gpu: 4}, min: 2, runs_for: 1h}]
  - &small
    name: small-0
    submit_at: 7800
    executors: [{name: w, count: 1, resources: {gpu: 1}, runs_for: 30m}]
  - {<<: *small, name: small-1, submit_at: 9000}
  - {<<: *small, name: small-2, submit_at: 10200}
  - {<<: *small, name: small-3, submit_at: 11400}
  - {<<: *small, name: small-4, submit_at: 12600}
  - {<<: *small, name: small-5, submit_at: 13800}
  - {<<: *small, name: small-6, submit_at: 15000}
  - {<<: *small, name: small-7, submit_at: 16200}
  - {<<: *small, name: small-8, submit_at: 17400}
  - {<<: *small, name: small-9, submit_at: 18600}
  - {<<: *small, name: small-10, submit_at: 19800}
  - {<<: *small, name: small-11, submit_at: 21000}
expect:
  - {of: big, running: 2, at: 12700}
