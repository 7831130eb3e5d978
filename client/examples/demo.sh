#!/usr/bin/env bash
# Usage: demo.sh BIN_DIR
#
# Starts a temporary server, loads the example cluster, and runs three competing schedulers.
set -euo pipefail

examples=$(dirname "$0")
PATH=$(realpath "$1"):$PATH
# shellcheck source=client/examples/scratch_server.sh
source "$examples/scratch_server.sh"

print_heading() { printf '\n==> %s\n' "$*"; }

print_and_run() {
  echo "\$ $*"
  "$@"
}

# start_scheduler FRAMEWORK ROLE RESOURCES
# Each scheduler accepts as much as it can, and replaces its executors as they exit after 3 s.
start_scheduler() {
  echo "$1 in the role $2 launches executors of $3"
  allot_executor_launcher --server "$ALLOT_SERVER" --framework "$1" --role "$2" --executor "$3" \
    --executor-lifetime 3s >"$temp_directory/$1.log" &
  schedulers+=($!)
}

print_heading "Starting a server, and loading a cluster"
start_server --scarce gpus
print_and_run allot apply -f "$examples/cluster.yaml"

print_heading "Three schedulers compete for 8 seconds"
schedulers=()
start_scheduler spark eng/batch 'cpus:2;mem:4G;ports:1'
start_scheduler trainer eng/ml 'cpus:4;mem:16G;gpus:1'
start_scheduler simulator research 'cpus:1;mem:8G'
sleep 8

print_heading "Allocations by role"
print_and_run allot status

print_heading "Why does eng/batch get no more?"
print_and_run allot explain --role eng/batch

print_heading "Some of the metrics at $ALLOT_METRICS"
curl -fsS --noproxy '*' "$ALLOT_METRICS" |
  grep -E '^allot_(resources.*"cpus".*"false"|role_dominant_share|(sort|cycle)_duration_seconds_(sum|count))'

kill "${schedulers[@]}"
for scheduler in "${schedulers[@]}"; do wait "$scheduler"; done
print_heading "To view a running demo cluster in your browser"
echo "./dev demo-web"
print_heading "Done. The server stops and its data is removed; the programs stay in $1"
