#!/usr/bin/env bash
# Runs the moesim commands that the README and the manual show, and follows their links.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"

# The files that the pages take a reader to have.
ln -s "$root/scenarios" .
mkdir measured
cp "$root/tests/fuzz/samples/timings/gemm.csv" measured
cp "$root/tests/fuzz/samples/timings/nccl.txt" all_reduce.log
cp "$root/tests/fuzz/samples/serving/table.csv" runs.csv
cp scenarios/quickstart.json scenario.json
cp "$root/tests/fuzz/samples/launch/"{serve.sh,server.log} .
cp "$root/tests/fuzz/earlier.prom" before.prom
cp "$root/tests/fuzz/samples/scrape/later.prom" after.prom
for clients in 1 4 16; do
  echo "{\"max_concurrency\": $clients, \"completed\": 16, \"total_input_tokens\": 1600," \
    "\"total_output_tokens\": 320, \"mean_tpot_ms\": $((5 + clients / 4))}" >"bench-$clients.json"
done
awk 'BEGIN { for (t = 0; t < 2000; t++) {
  printf "{\"request\": %d, \"pos\": %d, \"experts\": [", t / 100, t % 100
  for (l = 0; l < 32; l++) { e = int(rand() * 8); printf "%s[%d, %d]", l ? ", " : "", e, (e + 1 + int(rand() * 7)) % 8 }
  print "]}" } }' >tokens.jsonl
for name in day night; do
  awk -v seed=${#name} 'BEGIN { srand(seed); printf "{\"logical_count\": [["
    for (e = 0; e < 256; e++) printf "%s%d", e ? ", " : "", 1 + rand() * 1000
    print "]]}" }' >$name.json
done

moesim() { "$moesim" "$@"; }
count=0
searched=
# shellcheck disable=SC2016 # the backticks are Markdown's
while read -r command; do
  case $command in
    *--slurm* | *DATA*) continue ;; # slurm.sh runs the first, and the second needs the public data
    "moesim compare"* | "moesim plan"*)
      # A search takes up to a minute. After the first of each kind, only its scenarios are loaded.
      read -r _ kind files _ <<<"$command"
      if [[ $searched == *$kind* && -z ${MOESIM_ALL_SEARCHES:-} ]]; then
        command="for file in $files; do moesim launch \"\$file\" || exit; done"
      else
        command+=" --set planning.seeds=2 --set planning.attempts=2"
      fi
      searched+=$kind
      ;;
    "moesim frontier"*) command+=" --set 'planning.nodes=[\"hgx-b200\"]' --set planning.max_gpus=8" ;;
  esac
  echo "$command"
  exits 0 eval "$command" </dev/null
  ((++count))
done < <(sed -nE 's/^    (scripts\/|build\/)?(moesim .*)/\2/p; s/^\|.*\| `(moesim [a-z]+ scenarios.*)` \|$/\1/p' \
  "$root/README.md" "$root"/docs/*.md)
((count > 15)) || fail "found only $count commands"

for page in "$root/README.md" "$root"/docs/*.md; do
  for link in $(sed '/^ *\x60\{3\}/,/^ *\x60\{3\}/d' "$page" | grep -oE '\]\([^):#]+' | cut -c3- || true); do
    [[ -e $(dirname "$page")/$link ]] || fail "$page links to $link, which is missing"
  done
done
