# Prometheus's alerting rules for offerkit. See docs/monitoring.md.
# The servers that have the same `job` and `namespace` count as one installation.
groups:
  - name: offerkit-servers
    rules:
      - alert: OfferkitNoLeader
        # A server that is down has no series, so an installation is remembered for a day.
        expr: |
          group by (job, namespace) (last_over_time(offerkit_leader[1d]))
          unless on (job, namespace) offerkit_leader == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server leads, so nothing is placed. Executors keep running.
          description: See that the servers run, answer scrapes and reach their database. Their logs say why they do not lead.

      - alert: OfferkitSeveralLeaders
        # As long as Prometheus may keep the last sample of a server that has gone.
        expr: sum by (job, namespace) (offerkit_leader) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} servers lead at once."
          description: Give the servers of one cluster the same --database, and stop the others. If they schedule different clusters, give each its own job label.

      - alert: OfferkitNoWarmStandby
        expr: |
          group by (job, namespace) (offerkit_database_shared == 1 and offerkit_leader == 1)
          unless on (job, namespace) (offerkit_leader == 0 and offerkit_ready == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No standby is ready to take over.
          description: Start a second server on the same database. If there is one, its /readyz?standby=true says what it lacks.

      - alert: OfferkitLeaderChangesOften
        # An upgrade of three servers and its rollback make six changes at most.
        expr: sum by (job, namespace) (round(increase(offerkit_terms_total[30m]))) > 6
        labels: {severity: warning}
        annotations:
          summary: The leader has changed {{ $value }} times in 30 minutes.
          description: Search the logs for "no longer leading". Look for restarts, starved servers and a slow database, or raise server.lease_seconds.

      - alert: OfferkitDatabaseDown
        expr: offerkit_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its database, or cannot write to it."
          description: Its /readyz gives the cause. Bring the database back or free its disk, and the server recovers by itself. A damaged one needs a backup.

      - alert: OfferkitLeaderNotReady
        expr: offerkit_ready == 0 and offerkit_leader == 1 unless offerkit_database_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} leads but is not ready, so nothing is placed."
          description: Its /readyz gives the cause. See that it reaches the Kubernetes API or the Mesos master. If a standby does, end this server with SIGTERM.

      - alert: OfferkitPaused
        expr: offerkit_paused == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is paused, and launches nothing while it leads."
          description: Once the restore is done, start it without --paused.

      - alert: OfferkitStandbyNotReady
        expr: offerkit_ready == 0 and offerkit_leader == 0 unless offerkit_database_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready."
          description: Its /readyz?standby=true gives the cause. See that it reaches the Kubernetes API or the Mesos master, and has the rights it needs there.

      - alert: OfferkitUnhealthy
        expr: offerkit_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The loop of {{ $labels.instance }} is stuck, or an invariant does not hold.
          description: Keep its log for a bug report, and restart it. Executors keep running.

  - name: offerkit-scheduling
    rules:
      - alert: OfferkitCoreFailures
        # The second part sees a failure that came before a term's first scrape.
        expr: |
          group by (job, namespace) (
            increase(offerkit_core_failures_total[15m]) > 0
            or offerkit_core_failures_total > 0
            unless last_over_time(offerkit_core_failures_total[15m] offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: A step of the core has failed in the last 15 minutes.
          description: The leader's log has the traceback, and names any application that was set aside. Kill that one, and report the bug.

      - alert: OfferkitUnknownExecutors
        expr: max by (job, namespace) (offerkit_unknown_executors) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} executors have offerkit's labels, but are not in its state."
          description: The state may be an old backup, or another server's. They are never killed unasked, so let them end or delete them in the cluster.

      - alert: OfferkitOverCommittedNodes
        expr: max by (job, namespace) (offerkit_over_committed_nodes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes have more in use than they have."
          description: Find them with `offerkit nodes`. Another scheduler took the same room, or the nodes have shrunk. Move work off them.

      - alert: OfferkitSlowSteps
        # The long first step of a term leaves the window before this fires.
        expr: |
          histogram_quantile(0.9, sum by (job, namespace, le) (rate(offerkit_cycle_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the core's steps take over a second.
          description: See whether the leader is short of CPU, and whether the number of waiting asks has jumped.

      - alert: OfferkitQueueWaitsUnderGuarantee
        # A queue that has all of its guarantee in one resource may be waiting for more of that.
        expr: |
          max by (job, namespace, queue) (
            offerkit_queue_oldest_wait_seconds
            and ignoring (resource) offerkit_queue_guaranteed > 0
            unless ignoring (resource) offerkit_queue_used >= (offerkit_queue_guaranteed > 0)
          ) > 30 * 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} is under its guarantee, and has waited for {{ $value | humanizeDuration }}.
          description: Run `offerkit explain` on what `offerkit status --queue {{ $labels.queue }} --state pending` lists. It may need more than the guarantee has left, or the borrowers may not be preemptible.

      - alert: OfferkitAskWaitsVeryLong
        expr: max by (job, namespace) (offerkit_oldest_wait_seconds) > 24 * 3600
        for: 5m
        labels: {severity: info}
        annotations:
          summary: An ask has waited for {{ $value | humanizeDuration }}.
          description: Run `offerkit explain` on the oldest of `offerkit status --state pending,running`. It may fit no node, or its queue may be gone.

      - alert: OfferkitPreemptionBurst
        # Drains and maintenance are planned. The bound grows with the cluster's work.
        expr: |
          round(sum by (job, namespace) (increase(offerkit_preemptions_total{cause!~"drain|maintenance"}[10m])))
          > clamp_min(0.1 * max by (job, namespace) (max_over_time(offerkit_live_executors[10m])), 50)
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} executors were preempted in 10 minutes."
          description: "`offerkit events --since 10m` says for whom. Check that application's priority, and any recent change to the guarantees."
