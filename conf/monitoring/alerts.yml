groups:
  - name: dpdk-ids-lb
    rules:
      - alert: IdslbWireDown
        expr: idslb_failed == 1
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "No traffic crosses the appliance. Run: idslbctl health"}
      - alert: IdslbGone
        # Once it fires, it holds until the appliance answers or is no longer a target.
        expr: >-
          (max_over_time(idslb_uptime_seconds[1h])
          or up and on(job, instance) max_over_time(ALERTS{alertname="IdslbGone"}[1h]))
          unless idslb_uptime_seconds
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The appliance does not answer. Inline, the wire is cut or uninspected."}
      - alert: IdslbEnforcementOff
        expr: idslb_enforcing == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Every packet is forwarded. Run: idslbctl enforce on"}
      - alert: IdslbLosingPackets
        expr: rate(idslb_losses_total[5m]) > ignoring(place) group_left 0.001 * rate(idslb_received_packets_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 0.1% of packets are lost at {{ $labels.place }}. Run: idslbctl status"}
      - alert: IdslbWorkerFrozen
        expr: max_over_time(idslb_condition{condition="worker_frozen"}[1m]) == 1
        labels: {severity: critical}
        annotations: {summary: "A Suricata worker gives no verdicts. Run: idslbctl health"}
      - alert: IdslbSuricataCannotStart
        expr: max_over_time(idslb_condition{condition="suricata_failing"}[1m]) == 1
        labels: {severity: critical}
        annotations: {summary: "Suricata cannot start, so traffic goes uninspected. Run: idslbctl health"}
      - alert: IdslbPortReceivesOnlyErrors
        expr: max_over_time(idslb_condition{condition="port_errors"}[1m]) == 1
        labels: {severity: critical}
        annotations: {summary: "A port receives only errors. Check the cable and the MTU."}
      - alert: IdslbPortSilent
        expr: idslb_condition{condition="port_silent"} == 1
        labels: {severity: critical}
        annotations: {summary: "A port receives nothing. Check the tap or mirror that feeds it."}
      - alert: IdslbTrafficUnread
        expr: max_over_time(idslb_condition{condition="traffic_unread"}[1m]) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Suricata cannot read over 5% of the payload. Run: idslbctl health"}
      - alert: IdslbSuricataDropping
        expr: increase(idslb_suricata_memcap_drops_total[1m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Suricata drops packets at its {{ $labels.memcap }} memcap. Run: idslbctl health"}
      - alert: IdslbLogDiskFull
        expr: max_over_time(idslb_condition{condition="log_disk_full"}[1m]) == 1
        labels: {severity: critical}
        annotations: {summary: "The log disk is full, so Suricata's alerts are being lost."}
      - alert: IdslbPacketsUninspected
        expr: increase(idslb_losses_total[1m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Packets were lost or went uninspected at {{ $labels.place }}. Run: idslbctl status"}
      - alert: IdslbSuricataCrashes
        expr: increase(idslb_suricata_crashes_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Suricata crashed. See its console log under log_dir."}
      - alert: IdslbConfigRefused
        expr: idslb_condition{condition="config_refused"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The config or a list is broken, and an earlier one is in force. Run: idslbctl health"}
      - alert: IdslbDegraded
        expr: idslb_healthy == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Something is amiss. Run: idslbctl health"}
      - alert: IdslbFlowTableNearlyFull
        expr: idslb_flows > 0.9 * idslb_flow_capacity
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "New flows will go untracked. Raise flows.capacity"}
      - alert: IdslbCopiesMissed
        expr: rate(idslb_record_missed_packets_total[5m]) > 0 or rate(idslb_mirror_missed_packets_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The recorder or a mirror is missing packets."}
