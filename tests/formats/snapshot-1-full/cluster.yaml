nodes:
- name: amd-r1
  resources: {cpu: '16', memory: 64Gi, gpu: '2', fpga: '1'}
  gpu_vendor: amd.com
  gpu_model: MI300
  ports: [31000-32000]
  labels: {zone: a, rack: r1, ssd: 'yes', offerkit/partition: amd}
  taints:
  - {key: gpu, value: amd, effect: NoExecute}
  schedulable: true
- name: amd-r2
  resources: {cpu: '16', memory: 64Gi, gpu: '2', fpga: '1'}
  gpu_vendor: amd.com
  gpu_model: MI300
  ports: [31000-32000]
  labels: {zone: a, rack: r2, ssd: 'yes', offerkit/partition: amd}
  taints:
  - {key: gpu, value: amd, effect: NoExecute}
  schedulable: true
- name: gang-0
  resources: {cpu: '16', memory: 64Gi, gpu: '8'}
  gpu_vendor: nvidia.com
  gpu_model: A100
  ports: [31000-32000]
  labels: {use: gang}
  schedulable: true
- name: gang-1
  resources: {cpu: '16', memory: 64Gi, gpu: '8'}
  gpu_vendor: nvidia.com
  gpu_model: A100
  ports: [31000-32000]
  labels: {use: gang}
  schedulable: true
- name: contested
  resources: {cpu: '16', memory: 64Gi, gpu: '8'}
  gpu_vendor: nvidia.com
  gpu_model: A100
  ports: [31000-32000]
  labels: {use: contested}
  schedulable: true
- name: misc
  resources: {cpu: '16', memory: 64Gi, gpu: '8'}
  gpu_vendor: nvidia.com
  gpu_model: A100
  ports: [31000-32000]
  labels: {use: misc}
  schedulable: true
- name: pods
  resources: {cpu: '16', memory: 64Gi, gpu: '8'}
  gpu_vendor: nvidia.com
  gpu_model: A100
  ports: [31000-32000]
  labels: {use: pods}
  schedulable: true
- name: cordoned
  resources: {cpu: '16', memory: 64Gi, gpu: '8'}
  gpu_vendor: nvidia.com
  gpu_model: A100
  ports: [31000-32000]
  labels: {use: cordoned}
  schedulable: true
