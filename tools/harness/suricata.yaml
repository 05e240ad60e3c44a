%YAML 1.1
---
# A small Suricata for the demo and the tests: it starts in a fraction of a second.
vars:
  address-groups: {HOME_NET: "[10.0.0.0/8]", EXTERNAL_NET: "!$HOME_NET"}
  port-groups: {HTTP_PORTS: "80"}
stats: {enabled: yes, interval: 1}
outputs:
  - eve-log:
      enabled: yes
      filename: eve.json
      types: [alert, flow, http, tls: {extended: yes}, quic, stats]
decoder:
  teredo: {enabled: true, ports: 3544}
stream:
  prealloc-sessions: 64
  reassembly: {depth: 1 MiB}
flow: {hash-size: 16384, prealloc: 128}
defrag: {hash-size: 1024, prealloc: no}
unix-command: {enabled: yes}
default-rule-path: .
rule-files: [test.rules]
