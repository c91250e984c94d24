# yaml-language-server: $schema=schemas/settings.json
# Two teams on the example cluster. Every key is optional; docs/settings.md lists them all.
scoring:
  policy: binpack
reservations:
  max_fraction: 0.5 # A gang can hold at most this share of the nodes.
queues:
  - name: default
  - name: research
    weight: 2
    guaranteed: {gpu: 8} # Lent while idle, and won back by preemption.
    max_priority: 100
    queues: # Addressed as research.vision and research.speech.
      - {name: vision, order: fair}
      - {name: speech, max: {gpu: 8}, max_applications: 10}
server:
  allowed_mounts: [/mnt/data]
  # users:
  #   - {name: vision-team, token_file: /etc/offerkit/vision.token, queues: [research.vision]}
