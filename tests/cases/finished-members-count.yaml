# One member succeeded and one runs, so the replacement completes the gang of 3.
cluster:
  apiVersion: v1
  kind: List
  items:
    - apiVersion: v1
      kind: Node
      metadata: {name: n, labels: {kubernetes.io/hostname: n}}
      status:
        capacity: &room {pods: "110", cpu: "8"}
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
          annotations: {offerkit/gang: g, offerkit/gang-min: "3"}
        spec:
          <<: &spec
            schedulerName: offerkit
            containers:
              - name: c
                image: example/x:1
                resources: {requests: &asked {cpu: "1"}, limits: *asked}
          nodeName: n
        status: {phase: Succeeded}
      - <<: *pod
        metadata: {<<: *meta, name: p1, uid: uid-p1, creationTimestamp: "2026-01-01T00:00:01Z"}
        status: {phase: Running}
      - <<: *pod
        metadata: {<<: *meta, name: p3, uid: uid-p3, creationTimestamp: "2026-01-01T00:00:03Z"}
        spec: *spec
        status: {phase: Pending}
expect:
  - {of: "*p3", running: 1, at: 10}
