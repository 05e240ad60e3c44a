plugin_folders = {
  'capture': [
    'allowances.c', 'capture.c', 'decode.c', 'overrides.c', 'plugin.c', 'port_names.c', 'tenants.c', 'verdict.c'],
  'internals': ['actions.c', 'build_check.c', 'rules.c'],
  'internals/flows': ['bypass.c', 'deadlines.c', 'totals.c'],
  'internals/lane': [
    'admission.c', 'bars.c', 'checksum.c', 'counters.c', 'digests.c', 'facts.c', 'flow_steps.c', 'guard.c',
    'keywords.c', 'lane.c', 'signatures.c', 'tls.c', 'verify.c'],
  'internals/logs': ['files.c', 'folders.c', 'watch.c'],
  'internals/pick_up': ['pick_up.c', 'reading.c', 'roles.c', 'turns.c'],
  'internals/sharing': ['datasets.c', 'journal.c', 'outputs.c', 'pcap_ring.c', 'upkeep.c'],
  'internals/short_path': [
    'buffer.c', 'flow_update.c', 'frame.c', 'opening.c', 'patterns.c', 'prediction.c', 'records.c', 'scanner.c',
    'segment.c', 'short_path.c', 'table.c'],
}
plugin_sources = []
foreach folder, names : plugin_folders
  foreach name : names
    plugin_sources += files(folder / name)
  endforeach
endforeach

suricata_headers = get_option('suricata_headers')
foreach folder : ['/usr/include/suricata', '/usr/local/include/suricata']
  if suricata_headers == '' and fs.exists(folder / 'autoconf.h')
    suricata_headers = folder
  endif
endforeach

plugin_includes = include_directories('.', 'stand_ins')
plugin_args = ['-fno-plt', '-isystem', suricata_headers, '-DHAVE_CONFIG_H', '-D__SCFILENAME__="idslb"']

reviewed_releases = []
mirroring_features = []
foreach line : fs.read('reviewed.txt').split('\n')
  if line.startswith('releases:')
    reviewed_releases = line.split(':')[1].split()
  elif line.startswith('[')
    mirroring_features += line.strip('[]')
  endif
endforeach
plugin_args += [
  '-DIDSLB_REVIEWED_RELEASES="@0@"'.format(' '.join(reviewed_releases)),
  '-DIDSLB_MIRRORING_FEATURES="@0@"'.format(', '.join(mirroring_features)),
]

if get_option('sanitize')
  plugin_args += '-fno-sanitize=alignment'  # Suricata lays its header structs over frames, at any address
endif
