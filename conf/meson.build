paths = {'bindir': get_option('prefix') / get_option('bindir'), 'sysconfdir': get_option('prefix') / get_option('sysconfdir')}
foreach unit, config : {'dpdk-ids-lb.service': 'sensor', 'dpdk-ids-lb@.service': '%i'}
  configure_file(input: 'dpdk-ids-lb.service.in', output: unit,
    configuration: paths + {'config': config},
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
