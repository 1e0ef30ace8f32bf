#!/bin/bash
TP=${TP:-2}
LIMITS=(--max-num-seqs $((TP * 32)) --max-model-len 8K)
vllm serve Qwen/Qwen3-30B-A3B-FP8 -tp "$TP" "${LIMITS[@]}" \
  --speculative-config '{"method": "ngram", "num_speculative_tokens": 2}' >server.log 2>&1
