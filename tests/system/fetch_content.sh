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

exits 0 cmake -S "$root/tests/system/consumer" -B study -G Ninja -DCMAKE_UNITY_BUILD=ON \
  -DMOESIM_URL="file://$scratch/moesim.git"
exits 0 cmake --build study --parallel "$(nproc)"
"$moesim" run "$root/scenarios/quickstart.json" --json >expected.json
study/study "$root/scenarios/quickstart.json" | cmp - expected.json
