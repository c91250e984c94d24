# An application that uses every key that the release had.
name: every-key
queue: research
priority: 7
labels: {team: vision, run: "{{APP_ID}}"}
annotations: {note: "naïve \"quoted\" text"}
on_failure: restart-gang
submit_at: 5s
executors:
  - name: main-worker
    count: 2
    min: 2
    resources: {cpu: 1500m, memory: 2Gi, gpu: 1, fpga: 1}
    gpu_vendor: amd.com
    gpu_models: [MI300, MI250]
    ports: {web-ui: 31080, rpc: 0}
    node_selector: {zone: a}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: rack, operator: In, values: [r1, r2]}]
              matchFields: [{key: metadata.name, operator: NotIn, values: [bad]}]
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 10, preference: {matchExpressions: [{key: ssd, operator: Exists}]}}
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: zone
            labelSelector: {matchLabels: {team: vision}}
            namespaces: [default]
            namespaceSelector: {matchExpressions: [{key: tier, operator: Exists}]}
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 5, podAffinityTerm: {topologyKey: rack, labelSelector: {}}}
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: rack, labelSelector: {matchLabels: {team: rival}}}
    tolerations:
      - {key: gpu, operator: Equal, value: amd, effect: NoExecute, tolerationSeconds: 60}
      - {operator: Exists}
    topology_spread_constraints:
      - topologyKey: rack
        maxSkew: 2
        whenUnsatisfiable: DoNotSchedule
        labelSelector: {matchLabels: {team: vision}}
        minDomains: 2
        nodeAffinityPolicy: Ignore
        nodeTaintsPolicy: Honor
      - {topologyKey: zone, maxSkew: 5}
    constraints: "rack:r1,r2;ssd:"
    max_per_node: 1
    image: example/train:1
    command: [python, train.py]
    env: {RUN: "{{APP_ID}}/{{EXECUTOR_ID}}", LEVEL: "1.10"}
    mounts: [{host: /data/sets, path: /sets, read_only: true}, {host: /data/out, path: /out}]
    shm: 1Gi
    fake: {exit_code: 3}
    kubernetes: {spec: {serviceAccountName: trainer, containers: [{workingDir: /work}]}}
    mesos: {user: trainer}
    leader: true
    retries: 5
    max_runtime: 2h
    grace_period: 10s
    preemptible: false
    runs_for: 1h
  - {name: helper, resources: {cpu: 1}, command: sleep 1000}
