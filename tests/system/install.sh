#!/usr/bin/env bash
# An install and a .deb run from any folder, and another project can use the libraries.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"

exits 0 cmake --install "$build" --prefix "$scratch/first place"
mv "first place" moved
exits 0 moved/bin/moesim init
exits 0 moved/bin/moesim run scenario.json --check --out results
exits 2 moved/bin/moesim init
cmp scenario.schema.json moved/share/moesim/scenarios/scenario.schema.json

flags=$(sed -n 's/^CMAKE_CXX_FLAGS:STRING=//p' "$build/CMakeCache.txt") # a sanitizer's, if any
exits 0 cmake -S "$root/tests/system/consumer" -B study -G Ninja \
  -DCMAKE_PREFIX_PATH="$scratch/moved" -DCMAKE_CXX_FLAGS="$flags"
exits 0 cmake --build study
study/study scenario.json | cmp - results/result.json
study/study scenario.json --own >own.json
has own.json "own policy took the place of deployment.load_balancer"

# A program that was written for the released headers still builds against the install, and passes.
exits 0 cmake -S "$root/tests/released" -B released -G Ninja \
  -DCMAKE_PREFIX_PATH="$scratch/moved" -DCMAKE_CXX_FLAGS="$flags"
exits 0 cmake --build released
exits 0 released/test-released

need dpkg-shlibdeps file
exits 0 cpack --config "$build/CPackConfig.cmake" -B "$scratch/package"
dpkg-deb --field package/moesim_*.deb Depends >depends.txt
has depends.txt libtbb
dpkg-deb --extract package/moesim_*.deb unpacked
unpacked/usr/bin/moesim run scenario.json --json | cmp - results/result.json
exits 0 unpacked/usr/bin/moesim-calibrate --help
