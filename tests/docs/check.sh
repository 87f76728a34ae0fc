#!/usr/bin/env bash
# Compiles the C++ that the docs show, and checks that the reference is what the schemas give.
# Usage: check.sh BUILD_FOLDER COMPILER [FLAG]... With flags, it compiles the libtorch code instead.
set -euo pipefail
build=$(realpath "$1") compiler=$2
shift 2
cd "$(dirname "$0")/../.."

# Each block becomes a function that can use the names in names.hpp; a plugin stays as it is.
# They are C++20, which is as far as the public headers may go, since nvcc reads them too.
awk -v torch=$(($# > 0)) '
  /^```cpp$/ { inside = 1; head = body = ""; line = FNR + 1; next }
  inside && /^```$/ {
    inside = 0
    if ((head body ~ /[Tt]orch/) != torch) next
    printf "%s#line %d \"%s\"\n", head, line, FILENAME
    printf (body ~ /STEPWELL_PLUGIN/ ? "%s" : "void block" ++blocks "() {\n%s}\n"), body
  }
  inside && /^#include/ { head = head $0 "\n"; body = body "\n"; next }
  inside { body = body $0 "\n" }
' README.md docs/*.md |
  "$compiler" -std=c++20 -fsyntax-only -DSTEPWELL_WITH_CUDA=0 -Iruntime/include "$@" \
    -include tests/docs/names.hpp -x c++ -

if [[ -e $build/lib/stepwell/plugins/distributed.so ]]; then
  "$build/bin/stepwell" plugins --markdown | diff docs/reference.md - ||
    { echo "run: build/bin/stepwell plugins --markdown >docs/reference.md" && exit 1; }
fi
