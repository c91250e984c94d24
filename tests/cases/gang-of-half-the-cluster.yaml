# Small jobs never let a node empty by itself. A gang of 16 of 32 nodes must start once those older
# than it have ended.
cluster:
  nodes: [{name: n, count: 32, resources: {cpu: 64, gpu: 8}}]
settings: {queues: [{name: default}]}
workload:
  - name: gang
    submit_at: 7300
    executors: [{name: w, count: 16, min: 16, resources: {cpu: 8, gpu: 8}, runs_for: 2h}]
  - &small
    name: small-0
    executors: [{name: w, count: 40, resources: {cpu: 1, gpu: 1}, runs_for: 1h}]
  - {<<: *small, name: small-1, submit_at: 600}
  - {<<: *small, name: small-2, submit_at: 1200}
  - {<<: *small, name: small-3, submit_at: 1800}
  - {<<: *small, name: small-4, submit_at: 2400}
  - {<<: *small, name: small-5, submit_at: 3000}
  - {<<: *small, name: small-6, submit_at: 3600}
  - {<<: *small, name: small-7, submit_at: 4200}
  - {<<: *small, name: small-8, submit_at: 4800}
  - {<<: *small, name: small-9, submit_at: 5400}
  - {<<: *small, name: small-10, submit_at: 6000}
  - {<<: *small, name: small-11, submit_at: 6600}
  - {<<: *small, name: small-12, submit_at: 7200}
  - {<<: *small, name: small-13, submit_at: 7800}
  - {<<: *small, name: small-14, submit_at: 8400}
  - {<<: *small, name: small-15, submit_at: 9000}
  - {<<: *small, name: small-16, submit_at: 9600}
  - {<<: *small, name: small-17, submit_at: 10200}
  - {<<: *small, name: small-18, submit_at: 10800}
  - {<<: *small, name: small-19, submit_at: 11400}
  - {<<: *small, name: small-20, submit_at: 12000}
  - {<<: *small, name: small-21, submit_at: 12600}
  - {<<: *small, name: small-22, submit_at: 13200}
  - {<<: *small, name: small-23, submit_at: 13800}
  - {<<: *small, name: small-24, submit_at: 14400}
  - {<<: *small, name: small-25, submit_at: 15000}
  - {<<: *small, name: small-26, submit_at: 15600}
  - {<<: *small, name: small-27, submit_at: 16200}
  - {<<: *small, name: small-28, submit_at: 16800}
  - {<<: *small, name: small-29, submit_at: 17400}
  - {<<: *small, name: small-30, submit_at: 18000}
  - {<<: *small, name: small-31, submit_at: 18600}
  - {<<: *small, name: small-32, submit_at: 19200}
  - {<<: *small, name: small-33, submit_at: 19800}
  - {<<: *small, name: small-34, submit_at: 20400}
  - {<<: *small, name: small-35, submit_at: 21000}
expect:
  - {of: gang, running: 16, at: 11000}
