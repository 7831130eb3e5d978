#!/usr/bin/env bash
# Usage: python.sh BIN_DIR WHEEL
#
# Tests `acquire` in a new virtual environment outside the checkout: once with the wheel, and once
# with a pip build of this repository's HEAD. Uses Debian's grpcio, protobuf and hatchling, so no
# package index is contacted.
set -euo pipefail

repository=$(cd "$(dirname "$0")/../.." && pwd)
PATH=$(realpath "$1"):$PATH
wheel=$(realpath "$2")
# shellcheck source=client/examples/scratch_server.sh
source "$repository/client/examples/scratch_server.sh"

cd "$temp_directory"
start_server --policy drf
allot agent add node1 --resources 'cpus:4;gpus[DEVICES]:2'

expect_grant() {
  echo "==> A script acquires two GPUs, with $1"
  rm -rf venv
  /usr/bin/python3 -m venv --system-site-packages venv
  venv/bin/pip install --quiet --no-index --no-build-isolation --no-cache-dir "$1"
  diff <(echo "node1 ['0', '1'] True") <(timeout 60 venv/bin/python -c '
import importlib.resources, os, allot
with allot.Client(os.environ["ALLOT_SERVER"]).acquire("gpus:2", role="ml") as held:
    print(held.agent_id, held.items("gpus"), (importlib.resources.files("allot") / "py.typed").is_file())')
}

expect_grant "$wheel"
expect_grant "git+file://$repository@$(git -C "$repository" rev-parse HEAD)#subdirectory=client/python"
