gtest = dependency('gtest', main: true, required: get_option('tests'))
gmock = dependency('gmock', required: get_option('tests'))
if not gtest.found() or not gmock.found()
  subdir_done()
endif

# Test tools. None of them is installed.
executable('plain-worker', 'worker/plain_worker.c', dependencies: client)

driver_dependencies = [portable, dpdk, meson.get_compiler('cpp').find_library('rte_bus_vdev')]
shared_library('net_emu', 'nic/driver.cpp', 'nic/flow_rules.cpp', 'nic/hardware.cpp',
  include_directories: 'nic',
  dependencies: driver_dependencies)
shared_library('net_loop', 'nic/loop_port.cpp', dependencies: driver_dependencies)
