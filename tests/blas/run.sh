#!/bin/bash
# Usage: run.sh SHIM [SIZES]. Runs the SGEMM tests of Debian's libblas-test through the C interface, on the GPU if
# there is one. SHIM is build/tests/libsgemm.so; SIZES are up to nine numbers from 0 to 65, by default the
# tester's own. BLAS_TESTS names the folder that holds xblat3s and sblat3.in.
set -euo pipefail
shim=$(realpath "$1")
read -ra sizes <<<"${2:-0 1 2 3 5 9}"
folder=$(realpath -m "${BLAS_TESTS:-/usr/lib/$(uname -m)-linux-gnu/blas}")
[[ -x $folder/xblat3s ]] || { echo "skipped: there is no $folder/xblat3s; install libblas-test"; exit 77; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

sed -E -e '/^SGEMM /! s/^(S[A-Z0-9]+ +)T/\1F/' -e "s/.*(NUMBER OF VALUES OF N)$/${#sizes[@]} \1/" \
  -e "s/^[0-9 ]+(VALUES OF N)$/${sizes[*]} \1/" "$folder/sblat3.in" >input
LD_PRELOAD=$shim "$folder/xblat3s" <input >report
grep SGEMM sblat3.out >>report || true
cat report

# The tester exits with 0 even when it fails, and would pass on the system's BLAS if the shim were not loaded.
calls=$((${#sizes[@]} ** 3 * 81))
grep -q "SGEMM  PASSED THE TESTS OF ERROR-EXITS" report
grep -Eq "SGEMM  PASSED THE COMPUTATIONAL TESTS \( *$calls CALLS\)" report
(($(sed -n 's/^sgemm_ was called \([0-9]*\) times/\1/p' report) > calls))
