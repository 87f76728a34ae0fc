#!/usr/bin/env bash
# Builds a consumer that fetches this checkout's HEAD by its git URL. That is a whole build, so
# `make test` leaves it out. Arguments go to CMake.
set -euo pipefail
root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake -S "$root/tests/package/consumer" -B "$work" -G Ninja -DSTEPWELL_URL="file://$root" \
  -DSTEPWELL_TAG="$(git -C "$root" rev-parse HEAD)" "$@" >/dev/null
cmake --build "$work" --parallel "$(nproc)" --target embed | tail -n 1
"$work/embed"
