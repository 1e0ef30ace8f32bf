#!/usr/bin/env bash
# A sweep that is killed, or stopped, goes on to the same table without repeating a point.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"

points=$((8 * $(nproc)))
sweep=("$moesim" sweep "$root/scenarios/quickstart.json" --set workload.requests=1000
  --vary "seed=$(seq -s, "$points")")
exits 0 "${sweep[@]}" --out whole

for signal in KILL TERM; do
  "${sweep[@]}" --out $signal &>/dev/null &
  until compgen -G "$signal/points/*.json" >/dev/null; do kill -0 $!; done
  kill -$signal $!
  wait $! 2>/dev/null && fail "the sweep ended before the signal"
  [[ $signal == KILL ]] || has $signal/sweep.csv ",missing,"
  stat -c '%n %i %y' $signal/points/*.json >before.txt

  exits 0 "${sweep[@]}" --out $signal
  has out.txt "$(wc -l <before.txt) points were already done"
  cmp whole/sweep.csv $signal/sweep.csv
  cut -d' ' -f1 before.txt | xargs stat -c '%n %i %y' | cmp - before.txt
done
