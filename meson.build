project('dpdk-ids-lb', 'c', 'cpp',
  version: '0.2.0',
  license: ['BSD-3-Clause', 'GPL-2.0-only'],
  meson_version: '>= 1.1',
  default_options: [
    'c_std=gnu11', 'cpp_std=gnu++20', 'optimization=2', 'debug=false', 'b_ndebug=true',
    'warning_level=2', 'werror=true', 'unity=on', 'unity_size=100',
  ])

fs = import('fs')
plugin_dir = get_option('prefix') / get_option('libdir') / 'dpdk-ids-lb'
doc_dir = get_option('datadir') / 'doc' / 'dpdk-ids-lb'
add_project_arguments(
  '-D_GNU_SOURCE', '-DALLOW_EXPERIMENTAL_API', '-DIDSLB_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wno-psabi', language: ['c', 'cpp'])
add_project_arguments('-DIDSLB_PLUGIN_DIR="@0@"'.format(plugin_dir), language: 'cpp')
if get_option('sanitize')
  sanitizers = ['-fsanitize=address,undefined,fuzzer-no-link', '-fno-sanitize-recover=all']
  add_project_arguments(sanitizers, '-DIDSLB_SANITIZED', language: ['c', 'cpp'])
  add_project_link_arguments(sanitizers, language: ['c', 'cpp'])
elif get_option('thread_sanitizer')
  # On x86, DPDK's rings otherwise order their accesses with barriers that the sanitizer cannot see.
  add_project_arguments('-fsanitize=thread', '-DIDSLB_THREAD_SANITIZED', '-DRTE_USE_C11_MEM_MODEL',
    '-gline-tables-only', language: ['c', 'cpp'])
  add_project_link_arguments('-fsanitize=thread', language: ['c', 'cpp'])
endif

includes = include_directories('include', 'src')

dpdk = dependency('libdpdk', version: '>= 24.11', include_type: 'system')
hyperscan = dependency('libhs', include_type: 'system')
libraries = [
  dependency('boost', modules: ['program_options'], include_type: 'system'),
  dependency('libcrypto'),
  meson.get_compiler('cpp').find_library('csv', has_headers: 'csv.h'),
  hyperscan,
  dependency('libnftables', version: '>= 1.0.9'),
  dependency('libpcap', include_type: 'system'),
  dependency('nlohmann_json'),
  dependency('spdlog'),
  dependency('threads'),
  dependency('tomlplusplus'),
  dependency('zlib'),
]

subdir('src')

executable('dpdk-ids-lb', 'src/daemon/main.cpp', dependencies: appliance, install: true)
executable('idslbctl', cli_sources, dependencies: [portable, dependency('ncurses')], install: true)
executable('idslb-replay', 'src/replay/main.cpp', 'src/replay/player.cpp', dependencies: appliance, install: true)
executable('idslb-selftest', selftest_sources, dependencies: appliance, install: true)

subdir('plugins/suricata')
if suricata_headers != ''
  suricata_version = meson.get_compiler('c').get_define('PACKAGE_VERSION',
    prefix: '#include "@0@/autoconf.h"'.format(suricata_headers)).strip('"')
  if suricata_version not in reviewed_releases
    warning('The plugin was compared with Suricata @0@, and not with @1@. The fast lane will be off by default'
            .format(', '.join(reviewed_releases), suricata_version))
  endif
  # The short path is many small functions. The sanitizers' linker cannot do this.
  inlines_across_files = meson.get_compiler('c').get_id() == 'gcc'
  # Built here so that it lies beside the appliance, which looks for it there first.
  shared_module('idslb-suricata', plugin_sources,
    name_prefix: '',
    c_args: plugin_args,
    include_directories: plugin_includes,
    dependencies: [client, hyperscan, dependency('libpcap', include_type: 'system')],
    gnu_symbol_visibility: 'hidden',
    override_options: ['unity=off', 'b_lto=@0@'.format(inlines_across_files)],
    install: true,
    install_dir: plugin_dir / suricata_version)
else
  warning('Found no Suricata headers, so the plugin is not built. Run tools/suricata-headers FOLDER, ' +
          'then meson configure -Dsuricata_headers=FOLDER')
endif

subdir('conf')
subdir('tests')

install_headers('include/idslb/abi.h', 'include/idslb/allowances.h', 'include/idslb/client.h', subdir: 'idslb')
install_man('docs/man/dpdk-ids-lb.8', 'docs/man/idslbctl.8', 'docs/man/idslb-replay.8', 'docs/man/idslb-selftest.8')
install_subdir('docs', install_dir: doc_dir, strip_directory: true, exclude_directories: 'man')
install_data('CHANGELOG.md', install_dir: doc_dir)
import('pkgconfig').generate(
  name: 'idslb-client',
  description: 'The worker side of a dpdk-ids-lb appliance',
  libraries: ['-L${libdir}', '-lidslb-client', '-pthread'],
  requires: 'libdpdk')
