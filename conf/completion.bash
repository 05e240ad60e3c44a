# shellcheck shell=bash
# Completes commands and options from the program's own --help. Anything else is a file name.

_idslb_complete() {
  local pattern='--[a-z][a-z-]*' words
  if [[ $2 != -* ]]; then
    [[ $1 == *idslbctl && $3 != --config && $3 != -[cw] && $3 != explain ]] || return 0
    pattern='(?<=^  )[a-z][a-z-]*'
  fi
  words=$("$1" --help 2>/dev/null | grep -oP -- "$pattern")
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}

complete -o default -F _idslb_complete idslbctl dpdk-ids-lb idslb-replay idslb-selftest
