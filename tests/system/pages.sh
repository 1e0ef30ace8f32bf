#!/usr/bin/env bash
# Each report opens in headless Chromium with no network, draws every chart, and prints.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"
need chromium

browse() {
  local as_root=()
  ((EUID != 0)) || as_root=(--no-sandbox) # which cannot be had as root
  chromium --headless "${as_root[@]}" --disable-gpu --disable-dev-shm-usage --no-proxy-server \
    --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' \
    --user-data-dir="$scratch/browser" --enable-logging=stderr "$@" 2>browser.log
}

count() { { grep -oE "$2" "$1" || true; } | wc -l; }

# The folder's report has at least this many charts.
check() {
  browse --dump-dom --print-to-pdf="$scratch/$1.pdf" "file://$scratch/$1/report.html" >"$1.html"
  ! grep CONSOLE browser.log || fail "$1: the browser complained"
  local charts drawn
  charts=$(count "$1.html" '<canvas ')
  drawn=$(count "$1.html" 'data-drawn=""')
  ((charts >= $2 && drawn == charts)) || fail "$1: $drawn of $charts charts were drawn"
  has "$1.html" '<div class="verdict'
  (($(count "$1.html" '<script>') == 2)) || fail "$1: a name became markup"
  [[ $(head -c 4 "$1.pdf") == %PDF ]] || fail "$1: it does not print"
}

name="</script></title>'><script>console.log(1)</script>&lt;"
scenario=("$root/scenarios/quickstart.json" --set workload.requests=200)
exits 0 "$moesim" run "${scenario[@]}" --set "name=$name" --out run
check run 14
has run.html "console.log(1)&lt;/script&gt;&amp;lt;</h1>"

# No request is served, and there are no experts.
exits 0 "$moesim" run "${scenario[@]}" --set model=llama-3.1-8b --set deployment.ep=null \
  --set deployment.chunked_prefill=false --set deployment.max_batch_tokens=256 --out empty
check empty 8

exits 0 "$moesim" sweep "${scenario[@]}" --vary workload.rate_per_s=5,-1,500 \
  --vary "name=plain,$name" --out sweep
check sweep 6

cat >serving.csv <<END
id,series,model,node,gpus,engine,tp,ep,input_tokens,output_tokens,concurrency,requests,tpot_mean_ms
$name,$name,qwen3-30b-a3b,hgx-h100,2,vllm,2,2,64,16,4,8,6
END
exits 0 "$moesim" validate serving.csv --out validate
check validate 1

cat >small.json <<END
{"model": "llama-3.1-8b", "cluster": {"node": {"base": "hgx-h100", "gpus": 2, "price": 70000}},
 "workload": {"rate_per_s": 20, "requests": 200, "output_tokens": 16}, "slo": {"ttft_p95_ms": 200},
 "planning": {"max_gpus": 8, "attempts": 4, "api_usd_per_million_output_tokens": 1}}
END
echo '{"base": "small.json", "cost": {"rent_usd_per_gpu_hour": 3}}' >rented.json
echo '{"base": "small.json", "model": "deepseek-v3"}' >misfit.json
exits 0 "$moesim" compare small.json rented.json misfit.json --set "name=$name" --out compare
check compare 4
has compare.html "cannot hold the model"

exits 0 "$moesim" plan small.json --set "cluster.node.name=$name" --out plan
check plan 6
exits 0 "$moesim" frontier small.json --set "cluster.node.name=$name" --set planning.max_gpus=2 --out frontier
check frontier 2
exits 0 "$moesim" run plan/best.json --check
# A search that finds nothing leaves no earlier winner behind.
exits 3 "$moesim" plan small.json --set slo.ttft_p95_ms=1 --check --out plan
check plan 0
[[ -f plan/nearest.json && ! -e plan/best.json ]] || fail "plan: a stale best.json is left"
