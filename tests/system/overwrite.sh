#!/usr/bin/env bash
# No command replaces one of its inputs, and each says so before it writes anything.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"
samples=$root/tests/fuzz/samples

contents() { find . -type f ! -name out.txt -exec cksum {} + | sort; }
refused() {
  local before
  before=$(contents)
  exits 2 "${@:2}"
  has out.txt "$1"
  [[ $before == "$(contents)" ]] || fail "files were changed by ${*:2}"
}
protects() { refused "would replace the input" "$moesim" "$@"; }

printf 'time_s,input_tokens,output_tokens\n0,10,5\n1,20,5\n' >requests.csv
echo '{"base": "h100"}' >gpu.json
echo '{"base": "hgx-h100", "gpu": "gpu.json"}' >node.json
echo '{"model": "olmoe-1b-7b", "cluster": {"node": "node.json"}, "slo": {"ttft_p95_ms": 900},
  "workload": {"rate_per_s": 1, "requests": 20, "input_tokens": 16, "output_tokens": 4},
  "planning": {"nodes": ["hgx-h100"], "max_gpus": 8, "split_prefill": false, "seeds": 2, "attempts": 1}}' >base.json
echo '{"base": "base.json"}' >s.json
echo '{"model": "olmoe-1b-7b", "cluster": {"node": "hgx-h100"},
  "workload": {"trace": "requests.csv"}}' >trace.json

protects run trace.json --out .
protects run trace.json --out new/..
mkdir sessions
cp requests.csv sessions
protects run trace.json --set workload.trace=sessions --out sessions
for input in s.json base.json node.json gpu.json; do protects run s.json --timeline $input; done
mkdir soft hard
ln -s ../requests.csv soft/report.html
ln requests.csv hard/result.json
ln -s . here
for folder in soft hard here; do protects run trace.json --out $folder; done

refused "another output" "$moesim" run s.json --out a --timeline a/./result.json
mkdir twice
ln -s result.json twice/report.html
refused "another output" "$moesim" run s.json --out twice

mkdir named
for name in result comparison plan best runner-up-2; do
  echo '{"base": "../base.json"}' >named/$name.json
done
protects run named/result.json --out named
protects compare s.json named/comparison.json --out named
for name in plan best runner-up-2; do protects plan named/$name.json --out named; done
mkdir -p curves/points
echo '{"base": "../../base.json"}' >curves/points/1-1.json
protects frontier curves/points/1-1.json --out curves
cp requests.csv sweep.csv
protects sweep trace.json --vary workload.trace=requests.csv,sweep.csv --out .

# A command's own output may be renewed from itself, but not changed.
exits 0 "$moesim" run s.json --out results
cp results/result.json first.json
exits 0 "$moesim" run results/result.json --out results
cmp first.json results/result.json
protects run results/result.json --set seed=2 --out results
exits 0 "$moesim" plan s.json --out plan
exits 0 "$moesim" plan plan/best.json --out plan
protects plan plan/best.json --set seed=2 --out plan
echo '// my notes' >>plan/best.json
protects plan plan/best.json --out plan

cp "$samples/routing/counts.json" "$samples/serving/table.csv" .
protects place counts.json --gpus 2 --out here/counts.json
cp "$root/tests/fuzz/samples/launch/serve.sh" .
protects import serve.sh --out serve.sh
protects fit counts.json --out counts.json
protects fit table.csv --out table.csv
cp table.csv validation.json
protects validate validation.json --out .
mkdir measured
cp "$samples/timings/gemm.csv" measured
protects fit measured --out measured/gemm.csv
protects fit measured --node node.json --out gpu.json
exits 0 "$moesim" fit measured --out measured/profile.json
exits 0 "$moesim" fit measured --out measured/profile.json
protects fit measured --base measured/profile.json --out measured/profile.json

mkdir fresh
ln -s mine.json fresh/scenario.schema.json
refused "is taken" "$moesim" init fresh/mine.json

echo '{"base": "olmoe-1b-7b"}' >model.json
ln -s ../model.json fresh/device.csv
refused "would replace the input" "$build/moesim-calibrate" --device cpu --model model.json --out fresh
