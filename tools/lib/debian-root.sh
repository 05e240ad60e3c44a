# shellcheck shell=bash
# A private Debian 13 root, for hosts whose own packages do not suffice.

: "${checkout:?}" "${state:?}" "${root:?}"
state_marker=.made-by-tools-env
mapfile -t packages < <(grep -Ev '^(#|$)' "$checkout/tools/packages.txt")
read -ra more_packages <<<"${IDSLB_MORE_PACKAGES:-}"
packages+=("${more_packages[@]}")
[ "$(uname -m)" = x86_64 ] || packages=("${packages[@]/libhyperscan/libvectorscan}")

host_suffices() {
  local installed
  installed=$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed) || true
  [ "$installed" = "${#packages[@]}" ] &&
    [[ $(dpkg-query -W -f '${Version}' suricata) == *:8.* ]] &&
    pkg-config --atleast-version=24.11 libdpdk &&
    apt-get --simulate build-dep suricata 2>/dev/null | grep -q ' 0 newly installed'
}

host_mirror() {
  # shellcheck disable=SC2016 # apt expands these
  apt-get indextargets --format '$(LABEL)|$(REPO_URI)' | sed -n 's/^Debian|//p' | grep -m1 '^http'
}

bootstrap_root() {
  local mirror
  if ! command -v debootstrap >/dev/null || ! host_mirror >/dev/null; then
    step "Updating the host's package lists" apt-get update
  fi
  if ! command -v debootstrap >/dev/null; then
    step "Host change: installing debootstrap" apt-get install -y --no-install-recommends debootstrap
  fi
  # Debian's cloud images name their mirror in a list file.
  mirror=$(host_mirror || grep -hm1 '^http' /etc/apt/mirrors/debian.list) ||
    fail "found no Debian mirror in this host's apt settings"
  rm -rf --one-file-system "$root"
  step "Making a private Debian 13 root in $root" debootstrap --variant=minbase trixie "$root" "$mirror"
  cat >"$root/etc/apt/sources.list" <<END
deb $mirror trixie main
deb-src $mirror trixie main
deb $mirror trixie-backports main
deb-src $mirror trixie-backports main
END
  printf 'Package: src:suricata\nPin: release n=trixie-backports\nPin-Priority: 990\n' \
    >"$root/etc/apt/preferences.d/suricata"
  apt-config dump | grep -iE '^Acquire::https?::Proxy' >"$root/etc/apt/apt.conf.d/proxy" || true
  echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/speed"
  printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # packages must start no service
  chmod +x "$root/usr/sbin/policy-rc.d"
  touch "$root/.bootstrapped"
}

apt_in_root() {
  DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 unshare --mount --mount-proc="$root/proc" \
    chroot "$root" apt-get -y --no-install-recommends "$@"
}

prepare_root() {
  [ -e "$root/.bootstrapped" ] || bootstrap_root
  cp --dereference --remove-destination /etc/resolv.conf /etc/hosts "$root/etc/" 2>/dev/null || true
  touch "$root/.packages"
  if printf '%s\n' "${packages[@]}" | grep -qvxFf "$root/.packages"; then
    step "Reading package lists" apt_in_root update
    step "Installing DPDK, Suricata and the build tools (a few minutes)" apt_in_root install "${packages[@]}"
    step "Installing what Suricata's headers need" apt_in_root build-dep suricata
    apt_in_root clean
    printf '%s\n' "${packages[@]}" >>"$root/.packages"
  fi
}

share_with_root() {
  [ -d "$1" ] || return 0
  mkdir -p "$root$1"
  mount --rbind "$1" "$root$1"
}

# Runs in a mount namespace of its own, so the mounts end with the command.
mount_root_and_run() {
  local folder
  mount --bind "$root" "$root" # "ip netns exec" needs / to be a mount point
  for folder in /dev /proc /sys /run /tmp; do share_with_root "$folder"; done
  mkdir -p "$root$state"
  mount --bind "$state" "$root$state"
  case $PWD in
    / | /bin | /bin/* | /etc | /lib* | /sbin | /usr | /usr/[bils]* | /var | /var/lib) ;; # would hide the root's own
    *) share_with_root "$PWD" ;;
  esac
  share_with_root "$checkout"
  share_with_root "$(dirname "$checkout")/shared"
  share_with_root "$(dirname "$PWD")/shared"
  export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin LC_ALL=C.UTF-8
  exec chroot "$root" env --chdir="$PWD" "$@"
}

remove_state() {
  [ -e "$state" ] || return 0
  [ -e "$state/$state_marker" ] || fail "$state was not made by tools/env; leaving it alone"
  step "Removing $state" rm -rf --one-file-system "$state"
}
