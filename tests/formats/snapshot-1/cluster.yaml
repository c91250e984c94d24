nodes:
- name: n
  resources: {gpu: '8'}
  gpu_vendor: nvidia.com
  schedulable: true
