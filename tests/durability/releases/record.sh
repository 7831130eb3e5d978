#!/usr/bin/env bash
# Records a small cluster in each store backend with a release's binaries, for upgrade_test.cc.
# Usage: record.sh BIN_DIR OUTPUT_DIR, with etcd and etcdctl on PATH. Run it once per release.
set -euo pipefail
PATH=$(realpath "$1"):$PATH
mkdir "$2"
cd "$2"
temp_directory=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -r "$temp_directory"' EXIT
export ALLOT_SERVER=127.0.0.1:27456 no_proxy='*'
readonly ETCD=127.0.0.1:27379
# The tests start their servers with the same flags. No recorded data expires for ten years.
printf '%s\n' --topology=rack --count-by=gpus=model --usage-half-life=3650d --keep-usage=3650d \
  --keep-history=3650d --keep-finished=0 --reclaim-grace=3650d --max-wait=0 >flags
mapfile -t flags <flags
flags[2]=--usage-half-life=1s # Makes decayed usage accumulate immediately.

wait_until() { for _ in {1..100}; do "$@" && return; sleep 0.1; done; false; }
has_status_text() { [[ $(allot status) == *"$1"* ]]; }

# Creates two gangs (one missing a member), a claim with its notices, a drain and waiting demands.
create_basic_state() {
  allot agent add n1 --resources 'gpus:4;cpus:8;ports:[80-90]' --attribute rack=r1
  allot agent add n2 --resources 'mem:8G;disk(db):100'
  allot agent add n3 --resources 'fpgas:1'
  allot agent convert n2 --create-volume 'disk(db)[vol:data]:40'
  for team in train cache owed; do allot framework add "$team" --role "$team" --on-demand; done
  allot demand set train gangs --unit 'gpus:1;ports:1' --count 4 --gang-size 2 --auto-accept
  allot demand set cache memory --unit mem:4G --count 3 --priority 5 --auto-accept
  allot demand set cache board --unit fpgas:1 --auto-accept
  wait_until has_status_text '7 allocations'
  allot role set owed --guarantee mem:8G --lend
  allot demand set owed memory --unit mem:8G --auto-accept
  allot agent drain n3
  allot agent update n1 --active=false
  allot allocation release train "$(allot allocation list train | awk 'NR == 2 {print $2}')"
  wait_until has_status_text '3 being reclaimed'
}

get_first_allocation() { allot allocation list "$1" | awk 'NR == 2 {print $2}'; }
has_allocation() { [[ -n $(get_first_allocation "$1") ]]; }

# Adds devices, parts, time limits, a planned start, runs with history and usage, and a scheduled
# drain.
create_extended_state() {
  for n in g1 g2; do
    allot agent add $n --resources 'gpus[DEVICES]:2;slots:4' --attribute rack=r2 --attribute model=A100
  done
  allot agent add spare --resources tapes:1
  allot agent drain spare --at +3600d --reason 'new disks'
  allot agent update spare --health-problem 'a fan' --heartbeat-timeout 1h
  allot role set lab --max-duration 3650d --limit gpus/A100:4
  for team in lab ci; do allot framework add $team --role $team --on-demand; done
  echo 'make test' | allot demand set ci tests --unit slots:1 --count 2 --once --max-running 1 \
    --payload - --auto-accept
  for code in 0 3; do
    wait_until has_allocation ci
    allot allocation release ci "$(get_first_allocation ci)" --exit-code $code --message "ended with $code"
  done
  allot demand set lab model --part head=1:slots:1 --part 'workers=2:gpus/A100:0.5' --within rack \
    --duration 3000d --auto-accept
  wait_until has_allocation lab
  allot demand set lab large --unit slots:4 --gang-size 2 --duration 1d --once --auto-accept
  allot demand set lab after --unit slots:1 --once --after large --auto-accept
  wait_until is_planned
}
is_planned() { [[ $(allot demand list lab -o json) == *plannedStartTime* ]]; }

list_objects() {
  for kind in agent role framework demand allocation; do allot $kind list -o json; done
  allot demand runs ci tests -o json
  allot demand payload ci tests -o json
  allot history -o json
  allot usage --role ci -o json
}

# Populates a store, saves the server's listings in STORE.jsonl, and kills the server with SIGKILL.
record_store() {
  local store=$1
  allotd --listen $ALLOT_SERVER --metrics-listen 127.0.0.1:0 "${flags[@]}" "${@:2}" &
  local server=$!
  wait_until has_status_text agents
  create_basic_state
  create_extended_state
  list_objects >"$store.jsonl"
  if [[ $store == sqlite ]]; then allot backup allot.backup; fi
  kill -KILL $server
  wait $server || true
}

record_store sqlite --data-dir data
rm data/allot.db-shm
etcd --data-dir "$temp_directory" --listen-client-urls http://$ETCD \
  --advertise-client-urls http://$ETCD --listen-peer-urls http://127.0.0.1:27380 2>/dev/null &
wait_until etcdctl --endpoints $ETCD endpoint health
record_store etcd --etcd $ETCD
etcdctl --endpoints $ETCD snapshot save etcd.snapshot
