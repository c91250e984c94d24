scoring:
  policy: binpack
  weights: {}
reservations: {enabled: true, delay: 0.0, timeout: 7200.0, max_fraction: 1.0}
offers: {short_refusal: 5.0, long_refusal: 3600.0, revive_interval: 1.0, max_hold: 60.0}
failures: {backoff: 1.0, max_backoff: 300.0, confirm_timeout: 30.0, lost_after: 300.0,
  set_aside_after: 3, set_aside_for: 300.0, set_aside_max_fraction: 0.1}
maintenance: {close_before: 3600.0, drain_before: 60.0}
preemption: {enabled: true, delay: 0.0}
gangs: {timeout: 900.0}
queues:
- {name: default, weight: 1.0}
- name: research
  weight: 1.0
  guaranteed: {gpu: '2'}
  max: {gpu: '4'}
  max_per_gpu_model: {MI300: '2'}
  max_applications: 5
