#!/bin/bash
# Usage: run.sh PREFIX BUILD_DIR. Uses the Tilewright that pip installed in the environment PREFIX, from another
# folder. BUILD_DIR has the stand-ins for the driver and for cuBLAS.
set -euo pipefail
root=$(dirname "$(realpath "$0")")/../..
bin=$(realpath "$1")/bin
build=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export TILEWRIGHT=$bin/tilewright TILEWRIGHT_CACHE_DIR=$work/cache
set -x

"$bin/python" -m pytest -q "$root/tests/wheel/test_licences.py" "$root/python/tests/test_matmul.py" \
  "$root/tests/corpus/test_programs.py::test_a_warning_stops_only_a_strict_run"

"$TILEWRIGHT" check 16x16x16 --dtype f32 --device sim
"$bin/python" -c 'import numpy; numpy.savez_compressed("a.npz", a=numpy.full((2, 2), 3, "f4"))'
"$TILEWRIGHT" run a.npz a.npz --device sim -o c.npy
"$bin/python" -c 'import numpy; assert numpy.load("c.npy").tolist() == [[18, 18], [18, 18]]'

LD_LIBRARY_PATH=$build/tests/stand_in "$TILEWRIGHT" exec --all --report -- \
  "$root/tests/blas/run.sh" "$build/tests/dropin/libgemm_by_cublas.so" 2

# A program under `exec` inherits nothing from Python: it ignores no signal, and has no C++ runtime.
[[ $("$TILEWRIGHT" exec -- grep SigIgn /proc/self/status) == "$(env --default-signal=PIPE,XFSZ grep SigIgn /proc/self/status)" ]]
[[ $("$TILEWRIGHT" exec -- grep -oE 'lib(tilewright_\w+|stdc\+\+)' /proc/self/maps | sort -u) == libtilewright_cublas ]]
