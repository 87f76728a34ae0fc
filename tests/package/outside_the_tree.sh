#!/usr/bin/env bash
# Uses a packaged Stepwell as a new user would, in a new folder. It builds with $CC and $CXX.
# Usage: outside_the_tree.sh BUILD_FOLDER, or outside_the_tree.sh --installed PREFIX
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
prefix=$work/stepwell

if [[ $1 == --installed ]]; then
  cp -a "$2" "$prefix"
else
  cpack --config "$1/CPackConfig.cmake" -G TGZ -B "$work/packed" >/dev/null
  mkdir "$prefix" && tar -xf "$work"/packed/*.tar.gz -C "$prefix" --strip-components 1
fi
cp -r "$(dirname "$0")/consumer" "$prefix"/share/stepwell/{template,cuda_trainer} "$work"
cd "$work"
build() {
  cmake -S "$1" -B "$1/build" -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
  cmake --build "$1/build" --parallel "$(nproc)" | (grep -v '^\[' || true)
}

if nm -DC --defined-only "$prefix"/lib*/libstepwell.so | grep -Ev ' (.* for )?stepwell::'; then
  echo "the library exports more than its API" && exit 1
fi
build consumer
consumer/build/embed

build template
for plugin in template/build/*.so; do "$prefix/bin/stepwell" test-plugin "$plugin" | grep -v '^on '; done
"$prefix/bin/stepwell" train template/train.yaml --output run | grep '0 of 500 steps were skipped'
grep -E '"test_accuracy": 0\.[89]' run/summary.json

if grep -q '^CMAKE_CUDA_COMPILER:' template/build/CMakeCache.txt; then
  build cuda_trainer
  if grep -q '"device": "cuda' run/summary.json; then cuda_trainer/build/cuda_trainer; fi
fi
