#!/usr/bin/env bash
# What is too large, too deep or not a file is refused, and output is whole or absent.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"

echo '{"model": "olmoe-1b-7b", "cluster": {"node": "hgx-h100"}, "workload": {}}' >s.json
run=("$moesim" run s.json)

open=$(printf '[%.0s' {1..200000})
echo "{\"total_output_tokens\": 1, \"input_tokens\": $open$(tr '[' ']' <<<"$open"), \"experts\": 1}" >deep.json
for use in "run deep.json" "inspect deep.json" "place deep.json --gpus 2 --out x" \
  "validate deep.json --scenario s.json" "run s.json --set workload.trace=deep.json" \
  "run s.json --set routing.source=tokens --set routing.file=deep.json"; do
  read -ra words <<<"$use"
  exits 2 "$moesim" "${words[@]}"
  has out.txt "64 deep"
done

truncate --size=2G huge.json
exits 2 "$moesim" run huge.json
has out.txt "over 1 GiB"

mkfifo pipe
exits 2 "${run[@]}" --set workload.trace=pipe
has out.txt "save it as a file"
exits 2 "${run[@]}" --timeline pipe
[[ -p pipe ]] || fail "a pipe was replaced"

# A limit on a file's size stands in for a full disk.
exits 0 "${run[@]}" --set workload.requests=5 --out full
cp -r full before
(
  trap '' XFSZ
  ulimit -f 20
  exits 1 "${run[@]}" --out full
)
diff -r before full

"${run[@]}" --set workload.concurrency=4 --set workload.requests=1000000000 --out cut &>/dev/null &
started+=($!)
written() { [[ -n $(find cut -name '*.partial' -size +0) ]]; }
eventually written
kill -INT $!
exits 1 wait $!
has cut/result.json '"interrupted": true'
has cut/report.html "STOPPED EARLY"
