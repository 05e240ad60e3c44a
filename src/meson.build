# Each folder is one unit of a unity build, which takes a third of the time of compiling its files
# one by one. So names in anonymous namespaces must differ within a folder.

# These need no EAL and no root, so they are also built for the sanitizers and the fuzzers.
portable_folders = {
  'base': files(
    'base/arguments.cpp', 'base/child.cpp', 'base/log.cpp', 'base/program.cpp', 'base/text.cpp',
    'base/time_text.cpp', 'base/units.cpp', 'base/unix_socket.cpp'),
  'packet': files(
    'packet/capture_file.cpp', 'packet/flow_key.cpp', 'packet/fragment_tracker.cpp',
    'packet/ip_layers.cpp', 'packet/link_layers.cpp', 'packet/parser.cpp', 'packet/prefix.cpp',
    'packet/rejection.cpp', 'packet/tunnel_layers.cpp'),
  'config': files(
    'config/bypass_settings.cpp', 'config/changes.cpp', 'config/copy_settings.cpp',
    'config/port_settings.cpp', 'config/section.cpp', 'config/settings.cpp'),
  'policy': files(
    'policy/bucket_table.cpp', 'policy/core_plan.cpp', 'policy/ownership.cpp', 'policy/placement.cpp'),
  'flow': files(
    'flow/flow_index.cpp', 'flow/flow_table.cpp'),
  'match': files(
    'match/filter.cpp', 'match/flow_reader.cpp', 'match/google_quic_name.cpp', 'match/http2_name.cpp',
    'match/http_name.cpp', 'match/list_file.cpp', 'match/packet_layers.cpp', 'match/patterns.cpp',
    'match/quic_initial.cpp', 'match/rule_compiler.cpp', 'match/rule_set.cpp', 'match/server_name.cpp',
    'match/simple_filter.cpp', 'match/standing_rules.cpp', 'match/tls_name.cpp'),
  'record': files(
    'record/archive.cpp', 'record/block_index.cpp', 'record/live_capture.cpp', 'record/packet_test.cpp',
    'record/pcapng.cpp', 'record/query.cpp', 'record/recorder.cpp', 'record/recording.cpp'),
  'traffic': files(
    'traffic/conversation.cpp', 'traffic/edge.cpp', 'traffic/heavy_tailed.cpp', 'traffic/messages.cpp',
    'traffic/tape.cpp', 'traffic/tcp_script.cpp', 'traffic/workloads.cpp'),
}

appliance_folders = {
  'dpdk': files(
    'dpdk/address_set.cpp', 'dpdk/eal.cpp', 'dpdk/ethdev_port.cpp', 'dpdk/host_devices.cpp',
    'dpdk/hugepages.cpp', 'dpdk/kernel_interface.cpp', 'dpdk/kernel_port.cpp', 'dpdk/memory.cpp',
    'dpdk/nic_rules.cpp', 'dpdk/replay_port.cpp', 'dpdk/tap_device.cpp'),
  'channel': files(
    'channel/channel.cpp', 'channel/shared_area.cpp'),
  'offload': files(
    'offload/flow_cache.cpp', 'offload/offloader.cpp', 'offload/start.cpp'),
  'copy': files(
    'copy/copier.cpp', 'copy/copies.cpp', 'copy/mirror.cpp'),
  'datapath': files(
    'datapath/core.cpp', 'datapath/datapath.cpp', 'datapath/decider.cpp', 'datapath/drop_history.cpp',
    'datapath/egress.cpp', 'datapath/exempter.cpp', 'datapath/flow_keeper.cpp',
    'datapath/flow_lookup.cpp', 'datapath/flow_scan.cpp', 'datapath/ingress.cpp', 'datapath/lender.cpp',
    'datapath/memory_plan.cpp', 'datapath/offload_link.cpp', 'datapath/receiver.cpp',
    'datapath/rejecter.cpp', 'datapath/router.cpp', 'datapath/screener.cpp', 'datapath/settler.cpp',
    'datapath/splitter.cpp', 'datapath/tap_merge.cpp', 'datapath/tap_order.cpp',
    'datapath/transmitter.cpp', 'datapath/watchdog.cpp', 'datapath/wiring.cpp'),
  'control': files(
    'control/appliance.cpp', 'control/commands.cpp', 'control/control_server.cpp',
    'control/drop_listing.cpp', 'control/event_loop.cpp', 'control/exporters.cpp',
    'control/flow_listing.cpp', 'control/lane_status.cpp', 'control/link_watch.cpp', 'control/log_handover.cpp',
    'control/metrics.cpp', 'control/port_factory.cpp', 'control/pulse.cpp', 'control/reloader.cpp',
    'control/rollover.cpp', 'control/roster.cpp', 'control/rule_keeper.cpp', 'control/rule_reload.cpp',
    'control/runtime_folder.cpp', 'control/seating.cpp', 'control/socket_server.cpp',
    'control/status.cpp', 'control/supervisor.cpp', 'control/suricata_process.cpp', 'control/systemd.cpp',
    'control/upgrade_watch.cpp', 'control/welcome.cpp', 'control/worker_status.cpp'),
}

ctl_sources = files(
  'ctl/doctor.cpp', 'ctl/doctor_cpus.cpp', 'ctl/doctor_ports.cpp', 'ctl/doctor_suricata.cpp',
  'ctl/explain.cpp', 'ctl/host.cpp', 'ctl/init.cpp', 'ctl/main.cpp', 'ctl/packets.cpp',
  'ctl/request.cpp', 'ctl/rule_trial.cpp', 'ctl/status_view.cpp', 'ctl/survey.cpp', 'ctl/table.cpp',
  'ctl/views.cpp')

parts = []
foreach name, sources : portable_folders
  parts += static_library(name, sources, include_directories: includes, dependencies: libraries)
endforeach
portable = declare_dependency(link_with: parts, include_directories: includes, dependencies: libraries)

client = declare_dependency(
  link_with: static_library('idslb-client', 'client/attach.c', 'client/preamble.c', 'client/worker.c',
    include_directories: includes, dependencies: dpdk, install: true),
  include_directories: includes,
  dependencies: dpdk)

parts = []
foreach name, sources : appliance_folders
  parts += static_library(name, sources, dependencies: [portable, client])
endforeach
appliance = declare_dependency(link_with: parts, dependencies: [portable, client])
