plugin_sources = files(
  'build_check.c', 'bypass.c', 'capture.c', 'decode.c', 'overrides.c', 'plugin.c', 'rules.c', 'totals.c',
  'verdict.c')

suricata_headers = get_option('suricata_headers')
foreach folder : ['/usr/include/suricata', '/usr/local/include/suricata']
  if suricata_headers == '' and fs.exists(folder / 'autoconf.h')
    suricata_headers = folder
  endif
endforeach

plugin_args = ['-isystem', suricata_headers, '-DHAVE_CONFIG_H', '-D__SCFILENAME__="idslb"']
