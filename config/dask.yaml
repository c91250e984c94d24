# yaml-language-server: $schema=schemas/workload.json
# A Dask scheduler and its workers. `offerkit status dask` shows the host and port to connect to.
# The nodes need `dask` on their path; or give both groups an `image` that has it.
name: dask
executors:
  - name: scheduler
    leader: true # When it ends, the workers are stopped.
    min: 1
    resources: {cpu: 1, memory: 1Gi}
    ports: {rpc: 0, dashboard: 0}
    command: |
      host=${LISTEN_ON:-$OFFERKIT_SCHEDULER_HOST}
      exec dask scheduler --host "$host" --port "$PORT_RPC" \
        --dashboard-address "$host:$PORT_DASHBOARD"
    kubernetes: # A pod cannot listen on its node's address, which reaches it through a host port.
      pod_template: {spec: {containers: [{env: [{name: LISTEN_ON, value: 0.0.0.0}]}]}}
  - name: worker
    count: 2 # `offerkit scale dask worker 10` adds more.
    min: 1
    resources: {cpu: 1, memory: 1Gi}
    ports: {rpc: 0}
    command: |
      exec dask worker "tcp://$OFFERKIT_SCHEDULER_HOST:$OFFERKIT_SCHEDULER_PORT_RPC" \
        --worker-port "$PORT_RPC" --nthreads 1 --no-nanny --dashboard-address 127.0.0.1:0
