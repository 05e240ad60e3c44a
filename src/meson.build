# Each folder is one unit of a unity build, which takes a third of the time of compiling its files
# one by one. So names in anonymous namespaces must differ within a folder.

# These need no EAL and no root, so they are also built for the sanitizers and the fuzzers.
portable_folders = {
  'base': files(
    'base/arguments.cpp', 'base/background.cpp', 'base/checked_lines.cpp', 'base/child.cpp',
    'base/event_loop.cpp', 'base/log.cpp',
    'base/program.cpp', 'base/socket_server.cpp', 'base/table.cpp', 'base/text.cpp', 'base/time_text.cpp',
    'base/units.cpp', 'base/unix_socket.cpp'),
  'packet': files(
    'packet/community_id.cpp', 'packet/duplicate_filter.cpp', 'packet/flow_key.cpp',
    'packet/fragment_tracker.cpp', 'packet/ip_layers.cpp', 'packet/link_layers.cpp', 'packet/parser.cpp',
    'packet/prefix.cpp', 'packet/rejection.cpp', 'packet/strip.cpp', 'packet/super_packet.cpp',
    'packet/tunnel_layers.cpp', 'packet/wrappers.cpp'),
  'capture': files(
    'packet/capture/file.cpp', 'packet/capture/link_types.cpp', 'packet/capture/pcapng_reader.cpp',
    'packet/capture/reader.cpp', 'packet/capture/stored_file.cpp', 'packet/capture/writer.cpp'),
  'config': files(
    'config/bypass_settings.cpp', 'config/changes.cpp', 'config/copy_settings.cpp',
    'config/config_file.cpp', 'config/last_good.cpp',
    'config/port_settings.cpp', 'config/section.cpp', 'config/settings.cpp', 'config/suricata_yaml.cpp',
    'config/lost_settings.cpp', 'config/suricata_options.cpp', 'config/suricata_table.cpp',
    'config/suricata_values.cpp'),
  'api': files('api/client.cpp', 'api/lane_facts.cpp', 'api/rule_failures.cpp', 'api/suricata_answers.cpp',
    'api/tenant_book.cpp'),
  'balance': files(
    'balance/bucket_table.cpp', 'balance/core_plan.cpp', 'balance/demand.cpp', 'balance/drivers.cpp',
    'balance/fair_queue.cpp', 'balance/headroom.cpp', 'balance/heavy_flows.cpp',
    'balance/memory_plan.cpp', 'balance/ownership.cpp', 'balance/placement.cpp', 'balance/queue_filter.cpp',
    'balance/queue_plan.cpp', 'balance/quotas.cpp', 'balance/replay_pace.cpp', 'balance/shedding.cpp',
    'balance/unread_share.cpp', 'balance/worker_groups.cpp', 'balance/worker_life.cpp'),
  'rules': files(
    'rules/address_orders.cpp', 'rules/address_set.cpp', 'rules/filter.cpp', 'rules/filter_index.cpp',
    'rules/l7/flow_reader.cpp', 'rules/l7/google_quic_name.cpp',
    'rules/l7/http2_name.cpp', 'rules/l7/http_name.cpp', 'rules/l7/quic_initial.cpp',
    'rules/l7/server_name.cpp', 'rules/l7/tls_name.cpp', 'rules/l7/tls_upgrade.cpp',
    'rules/address_line.cpp', 'rules/list_file.cpp', 'rules/name_cache.cpp',
    'rules/list_reader.cpp', 'rules/lists/csv_rows.cpp', 'rules/lists/entries.cpp', 'rules/lists/field_choice.cpp',
    'rules/lists/json_values.cpp', 'rules/lists/table_values.cpp', 'rules/own_networks.cpp',
    'rules/allowance.cpp', 'rules/order.cpp', 'rules/order_batches.cpp', 'rules/order_book.cpp',
    'rules/order_file.cpp', 'rules/order_record.cpp', 'rules/prefix_list.cpp',
    'rules/packet_layers.cpp', 'rules/patterns.cpp', 'rules/rule_compiler.cpp', 'rules/rule_set.cpp',
    'rules/port_filter.cpp', 'rules/simple_filter.cpp', 'rules/static_nic_rules.cpp'),
  'flow': files(
    'flow/entries.cpp', 'flow/flow_index.cpp', 'flow/flow_table.cpp', 'flow/moves.cpp',
    'flow/packet_events.cpp',
    'flow/reopening.cpp', 'flow/rule_evaluator.cpp', 'flow/state_machine.cpp', 'flow/transitions.cpp',
    'flow/verdict.cpp', 'flow/worker_choice.cpp', 'flow/worker_events.cpp'),
  'stored': files(
    'flow/stored/earlier_verdicts.cpp', 'flow/stored/restoring.cpp', 'flow/stored/verdict_book.cpp',
    'flow/stored/verdict_feed.cpp', 'flow/stored/verdict_file.cpp', 'flow/stored/verdict_record.cpp'),
  'wire': files(
    'wire/interface_knobs.cpp', 'wire/kernel_rules.cpp', 'wire/lasting_wire.cpp', 'wire/late_unmapper.cpp',
    'wire/nft_text.cpp', 'wire/nftables.cpp', 'wire/wire_notes.cpp', 'wire/wire_table.cpp'),
  'record': files(
    'record/archive.cpp', 'record/block_index.cpp', 'record/live_capture.cpp', 'record/packet_test.cpp',
    'record/pcapng.cpp', 'record/query.cpp', 'record/recorder.cpp', 'record/recording.cpp'),
  'traffic': files(
    'replay/traffic/conversation.cpp', 'replay/traffic/edge.cpp', 'replay/traffic/heavy_tailed.cpp',
    'replay/traffic/messages.cpp', 'replay/traffic/packet_loop.cpp', 'replay/traffic/tcp_script.cpp',
    'replay/traffic/workloads.cpp'),
}

appliance_folders = {
  'dpdk': files(
    'dpdk/eal.cpp', 'dpdk/ethdev_counters.cpp', 'dpdk/ethdev_port.cpp',
    'dpdk/ethdev_rss.cpp', 'dpdk/host_devices.cpp', 'dpdk/hugepages.cpp', 'dpdk/kernel_interface.cpp',
    'dpdk/kernel_port.cpp', 'dpdk/kernel_queue.cpp', 'dpdk/memory.cpp', 'dpdk/nic_rules.cpp',
    'dpdk/port_factory.cpp', 'dpdk/replay_port.cpp', 'dpdk/runtime_folder.cpp', 'dpdk/tap_device.cpp',
    'dpdk/reject_sender.cpp', 'dpdk/wire_ports.cpp', 'dpdk/xdp_port.cpp'),
  'offload': files(
    'offload/flow_cache.cpp', 'offload/offloader.cpp', 'offload/start.cpp'),
  'copy': files(
    'copy/copier.cpp', 'copy/copies.cpp', 'copy/copy_ring.cpp', 'copy/mirror.cpp'),
  'datapath': files(
    'datapath/core.cpp', 'datapath/datapath.cpp', 'datapath/flows/flow_classifier.cpp',
    'datapath/flows/flow_lookup.cpp', 'datapath/flows/offload_link.cpp', 'datapath/flows/tracer.cpp',
    'datapath/queue_map.cpp',
    'datapath/receiver.cpp', 'datapath/rx/duplicates.cpp', 'datapath/rx/handoff.cpp', 'datapath/rx/ingress.cpp',
    'datapath/rx/tap_merge.cpp', 'datapath/rx/tap_order.cpp', 'datapath/tx/copy_fanout.cpp',
    'datapath/tx/drop_history.cpp', 'datapath/tx/egress.cpp', 'datapath/tx/rejecter.cpp',
    'datapath/tx/transmitter.cpp', 'datapath/workers/channel.cpp', 'datapath/workers/channel_memory.cpp',
    'datapath/workers/dispatcher.cpp', 'datapath/workers/shared_area.cpp', 'datapath/workers/verdict_handler.cpp',
    'datapath/workers/flow_sampler.cpp', 'datapath/workers/watchdog.cpp'),
  'daemon': files(
    'daemon/appliance.cpp', 'daemon/bypass_switch.cpp', 'daemon/commands/command_table.cpp',
    'daemon/commands/config_commands.cpp', 'daemon/config_check.cpp', 'daemon/config_state.cpp',
    'daemon/commands/batch_request.cpp', 'daemon/overrides.cpp',
    'daemon/commands/control_server.cpp', 'daemon/commands/copy_commands.cpp', 'daemon/commands/drop_listing.cpp',
    'daemon/commands/flow_listing.cpp', 'daemon/commands/flow_rates.cpp', 'daemon/commands/order_commands.cpp',
    'daemon/commands/requests.cpp', 'daemon/commands/trace.cpp', 'daemon/commands/worker_commands.cpp',
    'daemon/commands/drain_commands.cpp', 'daemon/drain.cpp',
    'daemon/host_check.cpp',
    'daemon/event_log.cpp', 'daemon/flow_scanner.cpp', 'daemon/link_watch.cpp', 'daemon/order_store.cpp',
    'daemon/publisher.cpp', 'daemon/reloader.cpp', 'daemon/rule_manager.cpp', 'daemon/run.cpp',
    'daemon/snapshot_sources.cpp', 'daemon/systemd.cpp', 'daemon/verdict_store.cpp'),
  'daemon-wire': files('daemon/wire/kernel_wire.cpp', 'daemon/wire/wire_keeper.cpp'),
  'daemon-stats': files(
    'daemon/stats/disk_watch.cpp', 'daemon/stats/exporters.cpp', 'daemon/stats/health.cpp',
    'daemon/stats/health_watch.cpp', 'daemon/stats/lane_status.cpp', 'daemon/stats/losses.cpp',
    'daemon/stats/metrics.cpp', 'daemon/stats/port_losses.cpp', 'daemon/stats/reading_status.cpp',
    'daemon/stats/recent_stats.cpp', 'daemon/stats/status.cpp', 'daemon/stats/worker_problems.cpp',
    'daemon/stats/headroom_watch.cpp', 'daemon/stats/worker_status.cpp'),
  'daemon-workers': files(
    'daemon/suricata/command_socket.cpp', 'daemon/suricata/dataset_journals.cpp',
    'daemon/suricata/suricata_process.cpp', 'daemon/suricata/upgrade_watch.cpp', 'daemon/suricata/yaml_facts.cpp',
    'daemon/workers/datapath_slots.cpp', 'daemon/workers/rolling_restart.cpp', 'daemon/workers/rule_reload.cpp',
    'daemon/workers/slot_table.cpp', 'daemon/workers/supervisor.cpp', 'daemon/workers/welcome.cpp',
    'daemon/workers/worker_manager.cpp', 'daemon/workers/worker_registry.cpp'),
}

cli_sources = files(
    'cli/doctor/capture_setup.cpp', 'cli/doctor/migration.cpp', 'cli/doctor/doctor.cpp',
    'cli/doctor/doctor_cards.cpp', 'cli/doctor/doctor_cpus.cpp',
    'cli/doctor/doctor_ports.cpp', 'cli/doctor/doctor_suricata.cpp', 'cli/doctor/host.cpp', 'cli/doctor/init.cpp',
    'cli/explain/capture_analysis.cpp', 'cli/explain/dry_run.cpp', 'cli/explain/explain.cpp', 'cli/main.cpp',
    'cli/address_file.cpp', 'cli/order_views.cpp',
    'cli/packets.cpp', 'cli/request.cpp', 'cli/status_view.cpp', 'cli/top.cpp', 'cli/top_view.cpp',
    'cli/headroom_view.cpp', 'cli/trace_view.cpp', 'cli/views.cpp')

selftest_sources = files(
    'selftest/cable.cpp', 'selftest/kernel_check.cpp',
    'selftest/main.cpp', 'selftest/port_checks.cpp', 'selftest/probe.cpp',
    'selftest/rule_checks.cpp')

parts = []
foreach name, sources : portable_folders
  parts += static_library(name, sources, include_directories: includes, dependencies: libraries)
endforeach
portable = declare_dependency(link_with: parts, include_directories: includes, dependencies: libraries)

client = declare_dependency(
  link_with: static_library('idslb-client',
    'client/attach.c', 'client/channel_end.c', 'client/load_meter.c', 'client/preamble.c', 'client/worker.c',
    include_directories: includes, dependencies: dpdk, install: true),
  include_directories: includes,
  dependencies: dpdk)

parts = []
foreach name, sources : appliance_folders
  parts += static_library(name, sources, dependencies: [portable, client])
endforeach
appliance = declare_dependency(link_with: parts, dependencies: [portable, client])
