# yaml-language-server: $schema=schemas/cluster.json
# A small cluster for `offerkit simulate` and `offerkit serve --backend fake`.
nodes:
  - name: gpu
    count: 2 # gpu-0 and gpu-1
    resources: {cpu: 64, memory: 512Gi, gpu: 8}
    gpu_model: A100
    ports: 31000-32000
    labels: {zone: a}
  - name: cpu
    resources: {cpu: 32, memory: 128Gi}
    ports: 31000-32000
    labels: {zone: b}
