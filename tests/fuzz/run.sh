#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer, after `make build`. Findings and the corpus stay in build/fuzz.
# Usage: run.sh [LIBFUZZER_FLAG]..., such as -max_total_time=600
set -euo pipefail
cd "$(dirname "$0")/../.."
work=build/fuzz
mkdir -p $work/corpus
flags=(-std=c++23 -g -O1 "-fsanitize=address,undefined,fuzzer" -fno-sanitize-recover=all)

printf '%s\n' tests/fuzz/parsers.cpp runtime/src/config/*.cpp runtime/src/support/{file,suggest}.cpp \
  runtime/src/checkpoint/safetensors.cpp apps/stepwell/{data/*,inspect/*,terminal}.cpp |
  grep -v -e /graph.cpp -e /check_file.cpp |
  xargs -P "$(nproc)" -I{} sh -c 'out=$1/$(basename "$2").o; shift; clang++-22 -c "$@" -o "$out"' \
    sh $work {} "${flags[@]}" -Iruntime/include -Iruntime/src -Iapps/stepwell
clang++-22 "${flags[@]}" $work/*.o -lcsv -lfmt -lyaml-cpp -lz -Lbuild/lib -lstepwell \
  -Wl,-rpath,"$PWD/build/lib" -o $work/parsers

seed() { { printf %s "$1" && cat; } >"$work/corpus/seed-$2"; }
for config in configs/*.yaml; do seed y "${config##*/}" <"$config"; done
seed 0 csv <tests/frozen/format_1/train.csv
printf 'Title;;\n\n"a";b;y\r\n1.000,5;"2,5";+1\r\n3;4;2.0\r\n' | seed 0 semicolons
printf '\0\0\x08\2\0\0\0\2\0\0\0\2\1\2\3\4' | seed 0 idx
printf "\x93NUMPY\1\0\x3a\0{'descr': '>u2', 'fortran_order': True, 'shape': (2, 2), }12345678" | seed 0 npy
printf "\x93NUMPY\1\0\x39\0{'descr': '<U1', 'fortran_order': False, 'shape': (1,), }a\0\0\0" | seed 1 words
printf '\x37\0\0\0\0\0\0\0{"x":{"dtype":"U8","shape":[2,2],"data_offsets":[0,4]}}\1\2\3\4' | seed 0 stored
cp -rT tests/frozen/format_1 $work/clean_run
{
  for file in metrics.jsonl statistics.jsonl summary.json; do
    head -n 10 $work/clean_run/$file && printf '\f'
  done
  printf '{"message":"m","rows":[1],"history":[%s]}' "$(head -n 1 $work/clean_run/statistics.jsonl)"
} | seed r run
cd $work && ./parsers corpus -max_len=8000 -timeout=10 -malloc_limit_mb=256 "$@"
