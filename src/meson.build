# These need no EAL and no root, so they are also built for the sanitizers and the fuzzers.
portable_sources = files(
  'base/arguments.cpp',
  'base/log.cpp',
  'base/program.cpp',
  'base/text.cpp',
  'base/units.cpp',
  'base/unix_socket.cpp',
  'packet/capture_file.cpp',
  'packet/flow_key.cpp',
  'packet/fragment_tracker.cpp',
  'packet/ip_layers.cpp',
  'packet/link_layers.cpp',
  'packet/parser.cpp',
  'packet/tunnel_layers.cpp',
  'config/port_settings.cpp',
  'config/section.cpp',
  'config/settings.cpp',
  'policy/bucket_table.cpp',
  'policy/core_plan.cpp',
  'policy/ownership.cpp',
  'policy/placement.cpp',
  'flow/flow_index.cpp',
  'flow/flow_table.cpp',
)

client_sources = files(
  'client/attach.c',
  'client/preamble.c',
  'client/worker.c',
)

appliance_sources = files(
  'dpdk/eal.cpp',
  'dpdk/ethdev_port.cpp',
  'dpdk/host_devices.cpp',
  'dpdk/hugepages.cpp',
  'dpdk/kernel_interface.cpp',
  'dpdk/kernel_port.cpp',
  'dpdk/memory.cpp',
  'dpdk/replay_port.cpp',
  'channel/channel.cpp',
  'channel/shared_area.cpp',
  'datapath/core.cpp',
  'datapath/datapath.cpp',
  'datapath/decider.cpp',
  'datapath/egress.cpp',
  'datapath/flow_keeper.cpp',
  'datapath/flow_lookup.cpp',
  'datapath/ingress.cpp',
  'datapath/lender.cpp',
  'datapath/memory_plan.cpp',
  'datapath/receiver.cpp',
  'datapath/router.cpp',
  'datapath/settler.cpp',
  'datapath/tap_merge.cpp',
  'datapath/tap_order.cpp',
  'datapath/transmitter.cpp',
  'datapath/wiring.cpp',
  'control/appliance.cpp',
  'control/commands.cpp',
  'control/control_server.cpp',
  'control/event_loop.cpp',
  'control/port_factory.cpp',
  'control/roster.cpp',
  'control/runtime_folder.cpp',
  'control/status.cpp',
  'control/supervisor.cpp',
  'control/suricata_process.cpp',
  'control/welcome.cpp',
)

ctl_sources = files(
  'ctl/explain.cpp',
  'ctl/main.cpp',
  'ctl/request.cpp',
  'ctl/survey.cpp',
  'ctl/table.cpp',
  'ctl/views.cpp',
)

portable = declare_dependency(
  link_with: static_library('portable', portable_sources, include_directories: includes, dependencies: libraries),
  include_directories: includes,
  dependencies: libraries)

client = declare_dependency(
  link_with: static_library('idslb-client', client_sources, include_directories: includes, dependencies: dpdk),
  include_directories: includes,
  dependencies: dpdk)

appliance = declare_dependency(
  link_with: static_library('appliance', appliance_sources, dependencies: [portable, client]),
  dependencies: [portable, client])
