# A manifest with generateName and no name must run.
cluster:
  apiVersion: v1
  kind: List
  items:
    - apiVersion: v1
      kind: Node
      metadata: {name: n, labels: {kubernetes.io/hostname: n}}
      status:
        capacity: &room {pods: "110", cpu: "8", nvidia.com/gpu: "1"}
        allocatable: *room
        conditions: [{type: Ready, status: "True"}]
settings: {queues: [{name: default}]}
workload:
  - apiVersion: v1
    kind: Pod
    metadata: {generateName: trial-}
    spec: {containers: [{name: c, image: "example/x:1", resources: {limits: {nvidia.com/gpu: 1}}}]}
expect:
  - {of: "*", running: 1, at: 10}
