#!/bin/bash
# Usage: run.sh BUILD_DIR. Packs the build, unpacks it elsewhere, and uses it as an outside project would.
set -euo pipefail
examples=$(dirname "$(realpath "$0")")/../../examples/cpp
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cpack --config "$1/CPackConfig.cmake" -B "$work/packed"
mkdir "$work/prefix"
tar -xf "$work"/packed/tilewright-*.tar.gz --strip-components=1 -C "$work/prefix"
rm -r "$work/packed"

expect() {
  [[ $2 == "$3" ]] || { printf '%s:\n%s\nbut should be:\n%s\n' "$@"; exit 1; }
}

symbols=$(nm -DC --defined-only "$work"/prefix/lib*/libtilewright.so | cut -d' ' -f3-)
expect "exports beyond the public interface" "$(grep -Ev '^((typeinfo|typeinfo name|vtable) for )?tilewright(::|_)' <<<"$symbols")" ""
expect "files that name the build folder" "$(grep -rlF "$(realpath "$1")" "$work/prefix")" ""
expect "others' licences" "$(ls "$work"/prefix/share/doc/Tilewright/licences | xargs)" "cli11.txt fmt.txt nlohmann_json.txt"

cmake -S "$examples" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/prefix"
cmake --build "$work/build"
expect "linear_layer printed" "$("$work/build/linear_layer")" $'0 16\n0 25'
expect "port_cublas printed" "$(TILEWRIGHT_DEVICE=sim "$work/build/port_cublas")" $'8 16\n8 25'
"$work/prefix/bin/tilewright" check 16x16x16 --dtype f32
loaded=$("$work/prefix/bin/tilewright" exec -- grep -oE 'lib(tilewright_\w+|stdc\+\+)' /proc/self/maps | sort -u)
expect "exec loaded" "$loaded" libtilewright_cublas
ls "$work"/prefix/lib*/tilewright/libtilewright_dropin.so
