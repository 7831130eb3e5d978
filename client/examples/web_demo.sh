#!/usr/bin/env bash
# Usage: web_demo.sh BIN_DIR [OPTION_OF_ALLOT_WEB...]
#
# Serves the web page for a simulated cluster of 12 machines until interrupted. No job is executed.
set -euo pipefail

PATH=$(realpath "$1"):$PATH
# shellcheck source=client/examples/scratch_server.sh
source "$(dirname "$0")/scratch_server.sh"

# submit_demand FRAMEWORK DEMAND MINUTES UNIT [OPTION...]
submit_demand() {
  allot demand set "$1" "$2" --duration "$3m" --unit "$4" --once --auto-accept "${@:5}" >/dev/null
}

# Releases each allocation that has a notice: as succeeded if it reached its time limit, and
# otherwise without an outcome, which requeues it.
release_noticed_allocations() {
  local framework allocation rest outcome
  allot allocation list --noticed 2>/dev/null | tail -n +2 | while read -r framework allocation rest; do
    outcome=()
    [[ $rest != *'time limit'* ]] || outcome=(--exit-code 0)
    allot allocation release "$framework" "$allocation" "${outcome[@]}" >/dev/null
  done
}

start_server --topology rack --count-by gpus=model --hold-after 5s --reclaim-grace 10s
models=(H100 A100 A100)
users=(user1 user2 user3 user4 user5)
teams=(language vision/detection vision/video speech students)
{
  for n in {0..11}; do
    allot agent add "gpu$((n + 1))" --resources 'cpus:64;mem:512G;gpus[DEVICES]:8' \
      --attribute "rack=r$((n / 4 + 1))" --attribute "model=${models[n / 4]}"
  done
  for n in "${!users[@]}"; do
    allot framework add "${users[n]}" --role "${teams[n]}" --on-demand --label "user=${users[n]}"
  done
  allot role set vision --weight 2 --guarantee gpus:32
  allot role set language --guarantee gpus:24 --lend
  allot role set speech --guarantee gpus:16 --lend
  allot role set students --limit gpus:12
  allot agent drain gpu12 --at +50m --reason 'new disks'
} >/dev/null

submit_demand user1 pretrain 12 'gpus:8;cpus:32;mem:256G' --gang-size 3 --within rack
submit_demand user2 train 8 'gpus:8;cpus:48;mem:192G' --gang-size 2
submit_demand user3 ablate 25 'gpus:4;cpus:16;mem:128G' --count 5
submit_demand user5 notebooks 40 'gpus:0.5;cpus:2;mem:16G' --count 9
submit_demand user4 tune 5 'gpus:2;cpus:8;mem:32G' --count 3
submit_demand user1 evaluate 15 'gpus:8;cpus:32;mem:256G' --gang-size 4 --within rack
submit_demand user5 typo 5 gpus:16

allot web "${@:2}" &
web_pid=$!
echo 'Demands are submitted until you press Ctrl-C.'
sweep_count=0
while sleep 1 && kill -0 "$web_pid" 2>/dev/null; do
  release_noticed_allocations
  (($(allot queue 2>/dev/null | wc -l) < 8)) || continue
  gpus=$((1 << RANDOM % 3))
  submit_demand "${users[RANDOM % 5]}" "sweep$((++sweep_count))" $((1 + RANDOM % 4)) \
    "gpus:$gpus;cpus:$((gpus * 4));mem:$((gpus * 24))G"
done
wait "$web_pid"
