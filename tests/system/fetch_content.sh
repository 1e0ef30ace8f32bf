#!/usr/bin/env bash
# Another project fetches this tree from a git URL, and gets the same result as moesim does.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"
need git
publish_tree

mapfile -t settings < <(settings_of_build)
exits 0 cmake -S "$root/tests/system/consumer" -B study -G Ninja -DCMAKE_UNITY_BUILD=ON \
  -DMOESIM_URL="file://$scratch/moesim.git" "${settings[@]}" \
  -DCMAKE_CXX_COMPILER_LAUNCHER="$reuse_object"
exits 0 cmake --build study --parallel "$(nproc)"
echo "Reused $(grep -c '^Reused' out.txt) of $(grep -c 'Building CXX' out.txt) objects"
"$moesim" run "$root/scenarios/quickstart.json" --json >expected.json
study/study "$root/scenarios/quickstart.json" | cmp - expected.json
