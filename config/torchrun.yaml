# yaml-language-server: $schema=schemas/workload.json
# Training on two whole nodes. They start together, and if one fails both start again.
name: train
executors:
  - name: worker
    count: 2
    min: 2
    resources: {cpu: 48, memory: 384Gi, gpu: 8}
    ports: {rendezvous: 0}
    image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
    command: |
      exec torchrun --nnodes "$OFFERKIT_COUNT" --node-rank "$OFFERKIT_INDEX" --nproc-per-node 8 \
        --master-addr "$OFFERKIT_WORKER_HOST" --master-port "$OFFERKIT_WORKER_PORT_RENDEZVOUS" \
        /data/train.py
    mounts: [{host: /mnt/data, path: /data}] # The settings must allow this path.
    shm: 16Gi # PyTorch's data loaders need more than a container's default.
    max_runtime: 12h # A known end lets short jobs use the room that is reserved behind it.
    grace_period: 2m # Time to write a checkpoint.
    runs_for: 3h
