#!/usr/bin/env bash
# No signal that can be caught leaves a partial file, and a long run shows progress in a pipe.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"

echo '{"model": "olmoe-1b-7b", "cluster": {"node": "hgx-h100"},
  "workload": {"concurrency": 4, "requests": 1000000000}}' >s.json

partial() { [[ -n $(find "$1" -name '*.partial' "${@:2}") ]]; }
start() {
  "${@:2}" "$moesim" run s.json --out "$1" --timeline "$1/steps.json" &>"$1.log" &
  started+=($!)
  eventually partial "$1" -name 'requests.*' -size +0
}
ends() {
  exits "$2" wait $!
  ! partial "$1" || fail "a partial file is left: $(ls "$1")"
}

start hangup env --default-signal=HUP
kill -HUP $!
ends hangup 1
has hangup/result.json '"interrupted": true'

# Both signals are waiting when the program goes on.
start second
kill -STOP $!
kill -INT $!
kill -TERM $!
kill -CONT $!
ends second $((128 + $(kill -l TERM)))

start uncaught
kill -USR1 $!
ends uncaught $((128 + $(kill -l USR1)))

start detached nohup
kill -HUP $!
eventually grep -qE '^Simulating: [0-9]+% after [0-9]+ s$' detached.log
kill -TERM $!
ends detached 1

# A search is many loops within loops. Whenever it is stopped, it ends in order.
"$moesim" plan "$root/scenarios/deepseek-v3-gpus/h100.json" --set planning.attempts=400 \
  --set 'planning.nodes=["hgx-h200", "hgx-b200"]' --out search &>search.log &
started+=($!)
eventually grep -q '^Searching: ' search.log
kill -TERM $!
ends search 1
has search.log 'stopped early'

exits 0 "$moesim" run s.json --set workload.requests=10
! grep -q Simulating out.txt || fail "a short run showed progress"
