#!/usr/bin/env bash
# Usage: run.sh PACKAGE.deb
#
# Unpacks the package, and checks that an external project receives an offer from its server: once
# with the packaged library, and once with a library built from this repository's HEAD.
set -euo pipefail

repository=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=client/examples/scratch_server.sh
source "$repository/client/examples/scratch_server.sh"

dpkg -x "$1" "$temp_directory/root"
prefix=$temp_directory/root/usr
PATH=$prefix/bin:$PATH
cp -r "$repository/tests/package/consumer" "$temp_directory"

echo "==> Each installed header compiles with nothing from the checkout"
for header in "$prefix"/include/allot/client/*.h; do echo "#include \"$header\""; done |
  g++ -std=c++20 -I "$prefix/include" -fsyntax-only -x c++ -

echo "==> The protos make Python stubs, and the completion is a shell script"
protoc -I "$prefix/include" --python_out="$temp_directory" "$prefix"/include/allot/v1/*.proto
bash -n "$prefix/share/bash-completion/completions/allot"

start_server --policy drf
allot agent add node1 --resources 'cpus:4;mem:1G'

expect_offer() {
  echo "==> A consumer gets an offer, with $*"
  rm -rf "$temp_directory/build"
  cmake -S "$temp_directory/consumer" -B "$temp_directory/build" -G Ninja "$@" >/dev/null
  cmake --build "$temp_directory/build"
  diff <(echo 'node1 cpus:4;mem:1024') <(timeout 60 "$temp_directory/build/first_offer" "$ALLOT_SERVER")
  allot framework remove consumer
}

expect_offer -DCMAKE_PREFIX_PATH="$prefix"
expect_offer -DCMAKE_UNITY_BUILD=ON -DALLOT_URL="file://$repository" -DALLOT_TAG="$(git -C "$repository" rev-parse HEAD)"
