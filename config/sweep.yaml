# yaml-language-server: $schema=schemas/workload.json
# Forty trials, eight at a time. One that fails leaves the others alone, and
# `offerkit retry sweep` runs only the failed ones again.
name: sweep
on_failure: continue
executors:
  - name: trial
    count: 40
    parallelism: 8
    resources: {cpu: 4, memory: 16Gi, gpu: 1}
    working_dir: /mnt/data/project
    command: exec python train.py --seed "$OFFERKIT_INDEX"
    retries: 1
    max_runtime: 2h
    on_timeout: fail # A trial that overruns would only do so again.
    runs_for: 30m
    # To simulate a bad trial, add:  fake: {exit_code: 1, indexes: [7]}
