plugin_sources = files(
  'build_check.c', 'bypass.c', 'capture.c', 'deadlines.c', 'decode.c', 'overrides.c', 'pick_up.c', 'plugin.c',
  'port_names.c', 'reading.c', 'roles.c', 'rules.c', 'totals.c', 'turns.c', 'verdict.c',
  'sharing/datasets.c', 'sharing/journal.c', 'sharing/outputs.c', 'sharing/pcap_ring.c',
  'sharing/upkeep.c',
  'logs/files.c', 'logs/folders.c', 'logs/watch.c',
  'lane/bars.c', 'lane/checksum.c', 'lane/counters.c', 'lane/flow_steps.c', 'lane/keywords.c', 'lane/lane.c',
  'lane/signatures.c', 'lane/tls.c', 'lane/verify.c')

suricata_headers = get_option('suricata_headers')
foreach folder : ['/usr/include/suricata', '/usr/local/include/suricata']
  if suricata_headers == '' and fs.exists(folder / 'autoconf.h')
    suricata_headers = folder
  endif
endforeach

plugin_includes = include_directories('.', 'stand_ins')
plugin_args = ['-fno-plt', '-isystem', suricata_headers, '-DHAVE_CONFIG_H', '-D__SCFILENAME__="idslb"']
if get_option('sanitize')
  plugin_args += '-fno-sanitize=alignment'  # Suricata lays its header structs over frames, at any address
endif
