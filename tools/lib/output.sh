# shellcheck shell=bash
# Progress and errors, on standard error so that a command's own output stays clean.

say() { printf '[env] %s\n' "$*" >&2; }

fail() {
  say "$*"
  exit 1
}

# step TITLE COMMAND...: prints a dot every two seconds, and the output only on failure.
step() {
  local title=$1 log job status=0 started=$SECONDS ticks=0
  shift
  log=$(mktemp)
  printf '[env] %s ' "$title" >&2
  "$@" >"$log" 2>&1 </dev/null &
  job=$!
  while kill -0 "$job" 2>/dev/null; do
    sleep 0.2
    ((++ticks % 10)) || printf . >&2
  done
  wait "$job" || status=$?
  if [ "$status" != 0 ]; then
    printf ' failed\n' >&2
    tail -n 30 "$log" >&2
    fail "the whole output is in $log"
  fi
  printf ' %d s\n' "$((SECONDS - started))" >&2
  rm -f "$log"
}
