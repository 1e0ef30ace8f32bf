#!/usr/bin/env bash
# Another project fetches this tree from a git URL, and gets the same result as moesim does.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"
need git
git -C "$root" rev-parse 2>/dev/null || skip "needs a git clone"

git init --quiet --bare --initial-branch=main moesim.git
tree=(git --git-dir="$scratch/moesim.git" --work-tree="$root" -c user.name=test -c user.email=)
"${tree[@]}" add --all
"${tree[@]}" commit --quiet --no-gpg-sign --message "The working tree"

# Under the settings of this build, most objects are the same as its own.
mapfile -t settings < <(
  sed -nE 's/^(CMAKE_(BUILD_TYPE|CXX_FLAGS|POSITION_INDEPENDENT_CODE)|MOESIM_WARNINGS_AS_ERRORS):/-D&/p' \
    "$build/CMakeCache.txt"
)
exits 0 cmake -S "$root/tests/system/consumer" -B study -G Ninja -DCMAKE_UNITY_BUILD=ON \
  -DMOESIM_URL="file://$scratch/moesim.git" "${settings[@]}" \
  -DCMAKE_CXX_COMPILER_LAUNCHER="$root/tests/system/consumer/reuse_object.sh;$root;$build"
exits 0 cmake --build study --parallel "$(nproc)"
echo "Reused $(grep -c '^Reused' out.txt) of $(grep -c 'Building CXX' out.txt) objects"
"$moesim" run "$root/scenarios/quickstart.json" --json >expected.json
study/study "$root/scenarios/quickstart.json" | cmp - expected.json
