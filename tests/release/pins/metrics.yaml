offerkit_cycle_seconds:
  type: histogram
  offerkit_cycle_seconds_bucket: true
  offerkit_cycle_seconds_count: true
  offerkit_cycle_seconds_sum: true
offerkit_wait_seconds:
  type: histogram
  offerkit_wait_seconds_bucket: true
  offerkit_wait_seconds_count: true
  offerkit_wait_seconds_sum: true
offerkit_nodes: {type: gauge, offerkit_nodes: true}
offerkit_over_committed_nodes: {type: gauge, offerkit_over_committed_nodes: true}
offerkit_pending_asks: {type: gauge, offerkit_pending_asks: true}
offerkit_pending_executors: {type: gauge, offerkit_pending_executors: true}
offerkit_live_executors: {type: gauge, offerkit_live_executors: true}
offerkit_unknown_executors: {type: gauge, offerkit_unknown_executors: true}
offerkit_reservations: {type: gauge, offerkit_reservations: true}
offerkit_offers:
  type: counter
  offerkit_offers_total: true
  outcome: {accepted: true, declined: true}
  reason:
    ? ''
    : true
    nothing-wanted: true
    paused: true
    blocked: true
    unschedulable: true
    labels: true
    constraints: true
    taints: true
    gpu-vendor: true
    gpu-model: true
    too-small: true
    port-range: true
    set-aside: true
    max-per-node: true
    port-taken: true
    affinity: true
    anti-affinity: true
    spread: true
    volume: true
    queue-limit: true
    gang: true
    too-full: true
    reserved: true
    not-offered: true
    held-too-long: true
offerkit_utilisation_ratio:
  type: gauge
  offerkit_utilisation_ratio: true
  resource: {cpu: true, memory: true, gpu: true}
