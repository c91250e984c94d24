# The minimum is 2 of 4, and the oldest pod fits nowhere.
cluster:
  apiVersion: v1
  kind: List
  items:
    - apiVersion: v1
      kind: Node
      metadata: {name: n, labels: {kubernetes.io/hostname: n}}
      status:
        capacity: &room {pods: "110", cpu: "8", memory: 32Gi, nvidia.com/gpu: "4"}
        allocatable: *room
        conditions: [{type: Ready, status: "True"}]
settings: {queues: [{name: default}]}
workload:
  - apiVersion: v1
    kind: List
    items:
      - &pod
        apiVersion: v1
        kind: Pod
        metadata: &meta
          name: p0
          namespace: default
          uid: uid-p0
          creationTimestamp: "2026-01-01T00:00:00Z"
          annotations: {offerkit/gang: g, offerkit/gang-min: "2"}
        spec:
          <<: &spec
            schedulerName: offerkit
            containers:
              - name: c
                image: example/x:1
                resources: {requests: &asked {cpu: "1", nvidia.com/gpu: "1"}, limits: *asked}
          nodeSelector: {pool: absent}
        status: {phase: Pending}
      - <<: *pod
        metadata: {<<: *meta, name: p1, uid: uid-p1, creationTimestamp: "2026-01-01T00:00:01Z"}
        spec: *spec
      - <<: *pod
        metadata: {<<: *meta, name: p2, uid: uid-p2, creationTimestamp: "2026-01-01T00:00:02Z"}
        spec: *spec
      - <<: *pod
        metadata: {<<: *meta, name: p3, uid: uid-p3, creationTimestamp: "2026-01-01T00:00:03Z"}
        spec: *spec
expect:
  - {of: "*", running: 3, at: 10}
