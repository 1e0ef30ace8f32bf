#!/usr/bin/env python3
"""Records the experts that each token chooses in a Hugging Face MoE model, as a moesim trace.

Needs: pip install torch transformers (and accelerate, for --device auto)
Example: scripts/record_routing.py allenai/OLMoE-1B-7B-0125 prompts.txt --out trace.jsonl
"""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
import transformers


def indices_among(values: Iterable[Any]) -> torch.Tensor | None:
    for value in values:
        if torch.is_tensor(value) and value.dim() > 1 and not value.is_floating_point():
            return value
    return None


class LayerTap:
    """Listens to one MoE block.

    What the experts are told to run counts first, since it reflects groups and biases. Failing
    that, it is the indices that the router returns, and failing that, the top k of its scores.
    """

    def __init__(self, block: torch.nn.Module, top_k: int | None) -> None:
        self.top_k = top_k
        self.current: torch.Tensor | None = None
        self.tokens: list[list[int]] = []
        for name, child in block.named_children():
            if name in ("gate", "router"):
                child.register_forward_hook(self.after_router)
        block.experts.register_forward_pre_hook(self.before_experts, with_kwargs=True)
        block.register_forward_hook(self.after_block)

    def after_router(self, _module: Any, _inputs: Any, output: Any) -> None:
        outputs = output if isinstance(output, tuple) else (output,)
        self.current = indices_among(outputs)
        if self.current is None and self.top_k:
            self.current = outputs[-1].topk(self.top_k).indices

    def before_experts(self, _module: Any, inputs: Any, named: dict[str, Any]) -> None:
        told = indices_among([*inputs, *named.values()])
        if told is not None:
            self.current = told

    def after_block(self, _module: Any, _inputs: Any, _output: Any) -> None:
        if self.current is not None:
            self.tokens += self.current.reshape(-1, self.current.shape[-1]).tolist()
        self.current = None


def tap_layers(model: Any) -> list[LayerTap]:
    top_k = getattr(model.config.get_text_config(), "num_experts_per_tok", None)
    blocks = [block for block in model.modules() if "experts" in dict(block.named_children())]
    if not blocks:
        raise ValueError(f"{type(model).__name__} has no layer with experts; give an MoE model")
    return [LayerTap(block, top_k) for block in blocks]


def record(
    model: Any, prompts: Iterable[list[int]], new_tokens: int
) -> Iterator[dict[str, object]]:
    """One record a token. A reply's last token never passes through the model, so has none."""
    taps = tap_layers(model)
    for request, prompt in enumerate(prompts):
        ids = torch.tensor([prompt], device=model.device)
        whole = model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=new_tokens, num_beams=1
        )
        routed = whole.shape[1] - 1
        if any(len(tap.tokens) != routed for tap in taps):
            raise ValueError(
                "the model's layers do not show one routing for each token; "
                "load a checkpoint without fused or quantised experts"
            )
        for position in range(routed):
            yield {
                "request": request,
                "pos": position,
                "phase": "prefill" if position < len(prompt) else "decode",
                "experts": [tap.tokens[position] for tap in taps],
            }
        for tap in taps:
            tap.tokens.clear()
        print(f"prompt {request + 1}: {routed} tokens", file=sys.stderr)


def read_prompts(file: Path) -> list[str]:
    prompts = []
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            prompts.append(json.loads(line)["prompt"].strip() if file.suffix == ".jsonl" else line)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ValueError(f'{file}: line {number} must be {{"prompt": "text"}}') from None
    if not any(prompts):
        raise ValueError(f"{file} holds no prompt; write one a line")
    return [prompt for prompt in prompts if prompt]


def run(options: argparse.Namespace) -> None:
    prompts = read_prompts(options.prompts)
    trust = {"trust_remote_code": options.trust_remote_code}
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model, **trust)
    spread = options.device == "auto"
    model = transformers.AutoModelForCausalLM.from_pretrained(
        options.model, dtype="auto", device_map="auto" if spread else None, **trust
    )
    if not spread:
        model.to(options.device)
    if options.chat:
        prompts = [
            tokenizer.apply_chat_template(
                [{"role": "user", "content": prompt}], add_generation_prompt=True, tokenize=False
            )
            for prompt in prompts
        ]
    ids = tokenizer(prompts, add_special_tokens=not options.chat)["input_ids"]
    torch.manual_seed(options.seed)
    partial = Path(f"{options.out}.partial")
    try:
        with partial.open("w") as trace:
            for token in record(model, ids, options.new_tokens):
                print(json.dumps(token, separators=(",", ":")), file=trace)
        partial.replace(options.out)
    finally:
        partial.unlink(missing_ok=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("model", help="a model's folder, or its name on the hub")
    add("prompts", type=Path, help='one a line; in a .jsonl file, as {"prompt": "text"}')
    add("--out", type=Path, required=True, help="the trace to write")
    add("--new-tokens", type=int, default=128, help="the longest reply (default 128)")
    add("--chat", action="store_true", help="wrap each prompt in the model's chat template")
    add("--seed", type=int, default=1, help="for models that sample (default 1)")
    add(
        "--device",
        default="cuda" if torch.cuda.is_available() else "cpu",
        help="cpu, cuda, or auto to spread the model over every GPU",
    )
    add("--trust-remote-code", action="store_true", help="run the model's own Python code")
    options = parser.parse_args(arguments)
    if options.new_tokens < 1:
        parser.error("--new-tokens must be 1 or more")
    try:
        run(options)
    except (OSError, ValueError, ImportError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
