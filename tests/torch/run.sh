#!/usr/bin/env bash
# Builds the libtorch example and the adapter's test against an installed Stepwell, and runs them.
# Usage: run.sh BUILD_FOLDER PYTHON, where PYTHON has the package torch
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$1/torch
cmake --install "$1" --prefix "$work/installed" >/dev/null
torch=$("$2" -c 'import torch; print(torch.utils.cmake_prefix_path)')
cmake -S "$here" -B "$work" -G Ninja -DCMAKE_PREFIX_PATH="$(realpath "$work/installed");$torch" \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DTORCH_CUDA_ARCH_LIST=9.0 --log-level=ERROR
cmake --build "$work" --parallel 2
"$work/adapter_test" cpu

# Twenty-eight characters in a fixed order: a model that learns at all gets far below 1.
for _ in {1..300}; do echo "the quick brown fox jumps over the lazy dog"; done >"$work/text"
"$work/char_gpt/char_gpt" "$here/../../apps/char_gpt/small.yaml" "$work/text" gpt.cuda=false \
  gpt.layers=1 gpt.context=16 gpt.steps=400 gpt.test_every=400 | tee "$work/output"
grep -q 'test loss 0\.[0-2]' "$work/output"
grep -q 'brown fox jumps' "$work/output"
