#!/usr/bin/env bash
# Builds an optimizer against an installed Stepwell, in a new folder, and trains with it.
# Usage: outside_the_tree.sh BUILD_FOLDER, or outside_the_tree.sh --installed PREFIX
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [[ $1 == --installed ]]; then
  cp -a "$2" "$work/moved"
else
  cmake --install "$1" --prefix "$work/installed" >/dev/null
  mv "$work/installed" "$work/moved" # An installation works from wherever it is put.
fi
cp -r "$(dirname "$0")/optimizer" "$work/source"
cd "$work"
cmake -S source -B . -DCMAKE_PREFIX_PATH="$work/moved" >/dev/null
cmake --build . --parallel 2
./embed

moved/bin/stepwell train moved/share/stepwell/configs/fashion_mnist.yaml --output run \
  --set 'plugins=[sign_sgd.so]' --set train.steps=300 \
  --set 'hooks=[sampler, gather, {type: sign_sgd, schedule: cosine}]'
grep -E '"test_accuracy": 0\.[89]' run/summary.json
