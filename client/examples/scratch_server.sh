# shellcheck shell=bash
# Source this file. It creates $temp_directory, and on exit kills the script's background jobs and
# removes that directory.

temp_directory=$(mktemp -d)

clean_up_on_exit() {
  jobs -pr | xargs -r kill
  wait
  rm -rf "$temp_directory"
}
trap clean_up_on_exit EXIT

# Starts allotd from PATH on free ports, with the arguments as extra flags. Exports ALLOT_SERVER and
# ALLOT_METRICS.
start_server() {
  local log=$temp_directory/allotd.log
  : >"$log"
  allotd --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 --data-dir "$temp_directory/data" "$@" \
    2>"$log" &
  until grep -q 'listening on' "$log" && grep -q 'serving metrics on' "$log"; do
    kill -0 $! 2>/dev/null || { cat "$log" >&2 && exit 1; }
    sleep 0.1
  done
  ALLOT_SERVER=$(grep -oP 'listening on \K[0-9.:]+' "$log")
  ALLOT_METRICS=http://$(grep -oP 'serving metrics on \K[0-9.:]+' "$log")/metrics
  export ALLOT_SERVER ALLOT_METRICS
}
