%YAML 1.1
---
# Whatever decides a verdict is as in Debian's yaml. The tables are small, so that Suricata starts fast.
vars:
  address-groups: {HOME_NET: "[10.0.0.0/8]", EXTERNAL_NET: "!$HOME_NET"}
stats: {enabled: yes, interval: 8}
outputs:
  - eve-log:
      enabled: yes
      filename: eve.json
      types: [alert, http, tls, dns]
exception-policy: auto
host-os-policy: {windows: [0.0.0.0/0]}
app-layer:
  protocols:
    tls: {enabled: yes, detection-ports: {dp: 443}}
    dns:
      tcp: {enabled: yes, detection-ports: {dp: 53}}
      udp: {enabled: yes, detection-ports: {dp: 53}}
    http:
      enabled: yes
      libhtp:
        default-config:
          personality: IDS
          request-body-limit: 100 KiB
          response-body-limit: 100 KiB
          request-body-minimal-inspect-size: 32 KiB
          request-body-inspect-window: 4 KiB
          response-body-minimal-inspect-size: 40 KiB
          response-body-inspect-window: 16 KiB
          http-body-inline: auto
stream:
  checksum-validation: yes
  inline: auto
  midstream: false
  prealloc-sessions: 64
  reassembly: {depth: 1 MiB, toserver-chunk-size: 2560, toclient-chunk-size: 2560, segment-prealloc: 64}
flow: {hash-size: 16384, prealloc: 128}
defrag: {hash-size: 1024, prealloc: no}
host: {hash-size: 256, prealloc: 16}
unix-command: {enabled: no}
