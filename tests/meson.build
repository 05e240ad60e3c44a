gtest = dependency('gtest', main: true, required: get_option('tests'))
if not gtest.found()
  subdir_done()
endif

# Test tools. None of them is installed.
executable('plain-worker', 'worker/plain_worker.c', dependencies: client)
executable('distributor', 'peers/distributor.c', dependencies: dpdk)
executable('hash-forwarder', 'peers/hash_forwarder.c', dependencies: dpdk)

driver_dependencies = [portable, dpdk, meson.get_compiler('cpp').find_library('rte_bus_vdev')]
shared_library('net_emu', 'nic/driver.cpp', 'nic/flow_rules.cpp', 'nic/hardware.cpp', 'nic/models.cpp', 'nic/virtual_models.cpp',
  include_directories: 'nic',
  override_options: ['unity=off'],
  dependencies: driver_dependencies)
shared_library('net_loop', 'nic/loop_port.cpp', dependencies: driver_dependencies)

# A unit of its own, so that the daemon's tests can be built without the rest.
daemon_tests = static_library('daemon-test-cases', 'unit/daemon_test.cpp', 'unit/worker_manager_test.cpp',
  dependencies: [appliance, gtest],
  override_options: ['optimization=0'],
  build_by_default: false)
executable('daemon-tests', link_whole: daemon_tests, dependencies: [appliance, gtest], build_by_default: false)

plain_frame = declare_dependency(
  include_directories: plugin_includes,
  link_with: static_library('plain-frame', '../plugins/suricata/internals/short_path/frame.c',
    include_directories: plugin_includes, build_by_default: false))

unit_tests = executable('unit-tests',
  'unit/allowance_test.cpp',
  'unit/capture_test.cpp',
  'unit/channel_test.cpp',
  'unit/drivers_test.cpp',
  'unit/flow_events_test.cpp',
  'unit/flow_table_test.cpp',
  'unit/fragment_tracker_test.cpp',
  'unit/headroom_test.cpp',
  'unit/kernel_frames_test.cpp',
  'unit/last_good_test.cpp',
  'unit/list_forms_test.cpp',
  'unit/lane_facts_test.cpp',
  'unit/moves_test.cpp',
  'unit/normalize_test.cpp',
  'unit/orders_test.cpp',
  'unit/overload_test.cpp',
  'unit/parser_test.cpp',
  'unit/policy_test.cpp',
  'unit/recording_test.cpp',
  'unit/rule_failures_test.cpp',
  'unit/rules_test.cpp',
  'unit/server_name_test.cpp',
  'unit/settings_test.cpp',
  'unit/site_test.cpp',
  'unit/state_machine_test.cpp',
  'unit/stored_verdicts_test.cpp',
  'unit/unread_test.cpp',
  'unit/wire_test.cpp',
  'unit/worker_groups_test.cpp',
  cpp_args: '-DIDSLB_TEST_DATA="@0@/data"'.format(meson.current_source_dir()),
  link_whole: daemon_tests,
  dependencies: [appliance, gtest, plain_frame],
  override_options: ['optimization=0'],
  build_by_default: false)

test('unit', unit_tests, protocol: 'gtest', timeout: 120)

foreach target : [
  'capture', 'flow_events', 'http_name', 'lists', 'normalize', 'orders', 'parser', 'plain_frame', 'quic_name',
  'recording', 'settings', 'super_packet', 'tls_name', 'verdicts']
  if get_option('sanitize')
    executable('fuzz-' + target, 'fuzz' / target + '.cpp', link_args: '-fsanitize=fuzzer',
      dependencies: [portable, plain_frame])
  else
    # Only so that the linters know how to compile it.
    static_library('fuzz-' + target, 'fuzz' / target + '.cpp', dependencies: [portable, plain_frame],
      build_by_default: false)
  endif
endforeach
