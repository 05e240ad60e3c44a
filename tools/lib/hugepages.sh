# shellcheck shell=bash
# Reserves 2 MiB hugepages on the host, and remembers how to undo it.

: "${state:?}"
default_hugepages=1024
hugepage_count=/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages

reserve_hugepages() {
  local wanted=${IDSLB_HUGEPAGES:-$default_hugepages} before
  [ -e "$hugepage_count" ] || fail "this kernel has no 2 MiB hugepages"
  before=$(<"$hugepage_count")
  if [ "$before" -lt "$wanted" ]; then
    say "Host change: 2 MiB hugepages, from $before to $wanted (tools/env --clean undoes it)"
    [ -e "$state/hugepages-before" ] || echo "$before" >"$state/hugepages-before"
    echo "$wanted" >"$hugepage_count"
    if [ "$(<"$hugepage_count")" -lt "$wanted" ]; then
      say "the kernel found room for only $(<"$hugepage_count"); free some memory if that is too few"
    fi
  fi
  if ! grep -q ' hugetlbfs .*pagesize=2M' /proc/mounts; then
    say "Host change: mounting hugetlbfs on /dev/hugepages"
    mkdir -p /dev/hugepages
    mount -t hugetlbfs -o pagesize=2M hugetlbfs /dev/hugepages
    touch "$state/hugetlbfs-mounted"
  fi
}

release_hugepages() {
  if [ -e "$state/hugetlbfs-mounted" ] && mountpoint -q /dev/hugepages; then
    say "Unmounting /dev/hugepages"
    umount /dev/hugepages || fail "/dev/hugepages is in use: stop the appliance first"
  fi
  if [ -e "$state/hugepages-before" ]; then
    say "Setting 2 MiB hugepages back to $(<"$state/hugepages-before")"
    cat "$state/hugepages-before" >"$hugepage_count"
  fi
}
