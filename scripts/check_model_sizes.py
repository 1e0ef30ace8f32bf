#!/usr/bin/env python3
"""Checks moesim's parameter counts against Transformers, which builds each model without memory.

The text model must agree to the parameter, and a vision tower to 1%. Transformers keeps a router's
selection bias as a buffer; it is counted, as it is in the checkpoint. A config is skipped where
Transformers lacks its family or passes over some of its weights. Nothing is downloaded, and no code
that a config names is run.

Needs: pip install torch "transformers>=5.27"
Example: scripts/check_model_sizes.py --moesim build/moesim configs/*.json
"""

import argparse
import json
import re
import subprocess
from pathlib import Path
from typing import Any

import torch
import transformers

# Types that some copies of a config have, and Transformers' name for their text model.
TEXT_TYPES = {
    "deepseek_ref": "deepseek_v4",
    "kimi_k2": "deepseek_v3",
    "minimax_m3": "minimax_m3_vl_text",
    "step3p7": "step3p5",
}
# Kimi-K3's, which Transformers' Kimi Linear does not read.
UNREAD_KEYS = ("routed_expert_hidden_size", "attn_res_block_size")
TOWER_TOLERANCE = 0.01


def count(module: Any) -> int:
    biases = [b for name, b in module.named_buffers() if name.endswith("e_score_correction_bias")]
    return sum(tensor.numel() for tensor in [*module.parameters(), *biases])


def build(settings: dict[str, Any], kind: str) -> Any:
    """The model without its output head, or None if Transformers does not have the family."""
    settings = {k: v for k, v in settings.items() if k not in ("model_type", "quantization_config")}
    if kind == "step3p5":  # no automatic class builds it
        config_class = transformers.models.step3p7.configuration_step3p7.Step3p7TextConfig
        model_class = transformers.models.step3p7.modeling_step3p7.Step3p7TextModel
    elif kind in transformers.CONFIG_MAPPING:
        config_class = transformers.CONFIG_MAPPING[kind]
        model_class = transformers.AutoModel.from_config
    else:
        return None
    with torch.device("meta"):
        return model_class(config_class(**settings))


def reference_counts(config: dict[str, Any]) -> tuple[int, int | None] | None:
    """The text model's parameters and the vision tower's, as far as Transformers can count them."""
    text = config.get("text_config", config)
    kind = text.get("model_type", "")
    body = None if any(map(text.get, UNREAD_KEYS)) else build(text, TEXT_TYPES.get(kind, kind))
    if body is None:
        return None
    tied = text.get("tie_word_embeddings", config.get("tie_word_embeddings"))
    if tied is None:
        tied = getattr(body.config, "tie_word_embeddings", False)
    embedding = body.get_input_embeddings().weight
    head = 0 if tied else embedding.numel() + bool(text.get("lm_head_bias")) * len(embedding)
    whole = build(config, config["model_type"]) if config.get("vision_config") else None
    if whole is None:
        return count(body) + head, None
    tower = [p for name, p in whole.named_parameters() if re.search("vis|projector", name)]
    return count(body) + head, sum(parameter.numel() for parameter in tower)


def check(moesim: str, path: Path) -> bool:
    run = subprocess.run([moesim, "inspect", path, "--json"], capture_output=True, check=False)
    if run.returncode != 0:
        print(f"{path.name:40} REFUSED  {run.stderr.decode().strip()}")
        return False
    ours = json.loads(run.stdout)
    total, tower = ours["parameters"]["total"], ours["model"]["vision_tower_parameters"]
    config = json.loads((path / "config.json" if path.is_dir() else path).read_text())
    try:
        counts = reference_counts(config)
    except Exception as error:  # noqa: BLE001 - each family checks its config in its own way
        print(f"{path.name:40} skipped  Transformers: {' '.join(str(error).split())[:100]}")
        return True
    if counts is None:
        print(f"{path.name:40} skipped  Transformers does not have this model")
        return True
    agrees = total == counts[0]
    line = f"{total:,} against {counts[0]:,}"
    if counts[1] is not None:
        agrees = agrees and abs(tower - counts[1]) <= TOWER_TOLERANCE * counts[1]
        line += f"; tower {tower:,.0f} against {counts[1]:,}"
    print(f"{path.name:40} {'agrees' if agrees else 'DIFFERS':8} {line}")
    return bool(agrees)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("configs", nargs="+", type=Path, help="config files, or their folders")
    parser.add_argument("--moesim", default="build/moesim", help="the program to check")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    try:
        results = [check(arguments.moesim, path) for path in arguments.configs]
    except OSError as error:
        parser.error(f"{error}; build moesim, or name it with --moesim")
    raise SystemExit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
