paths = {'bindir': get_option('prefix') / get_option('bindir'), 'sysconfdir': get_option('prefix') / get_option('sysconfdir')}
foreach stem : ['dpdk-ids-lb', 'dpdk-ids-lb-wire']
  configure_file(input: stem + '.service.in', output: stem + '.service',
    configuration: paths + {'config': 'sensor', 'instance': ''},
    install_dir: 'lib/systemd/system')
  configure_file(input: stem + '.service.in', output: stem + '@.service',
    configuration: paths + {'config': '%i', 'instance': '@%i'},
    install_dir: 'lib/systemd/system')
endforeach

install_data('tap.toml', 'ips-100g.toml', 'kernel-interfaces.toml', 'monitoring/alerts.yml',
  'monitoring/dashboard.json', install_dir: doc_dir / 'examples')
install_data('logrotate', rename: 'dpdk-ids-lb', install_dir: get_option('sysconfdir') / 'logrotate.d')
install_data('completion.bash', rename: 'idslbctl',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions')
foreach program : ['dpdk-ids-lb', 'idslb-replay', 'idslb-selftest']
  install_symlink(program, pointing_to: 'idslbctl',
    install_dir: get_option('datadir') / 'bash-completion' / 'completions')
endforeach
install_emptydir(get_option('sysconfdir') / 'dpdk-ids-lb')
