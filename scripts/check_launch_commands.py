#!/usr/bin/env python3
"""Gives the commands of `moesim launch` to the argument parsers of the newest vLLM and SGLang.

It installs both engines and their routers, about 20 GB, into FOLDER. It needs uv, and no GPU.
Nothing is served: a parser that accepts a command does not show that the model loads.
"""

import argparse
import itertools
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ENGINES = ["vllm", "sglang"]
# No parser needs these, and not all of them install everywhere.
UNNEEDED = [
    "sgl-deep-ep",
    "sgl-deep-gemm",
    "sgl-deepseek-recipe",
    "sgl-fa3",
    "sgl-flash-mla",
    "sglang-kernel",
    "tml-renderers",
    "nccl-extensions",
]
# Each engine must refuse this, or the check would prove nothing.
WRONG = {
    "vllm": ["vllm", "serve", "m", "--all2all-backend", "deepep"],
    "sglang": [
        "python3",
        "-m",
        "sglang.launch_server",
        "--model-path",
        "m",
        "--enable-dp-attention",
    ],
}

EP16 = {"dp": 16, "max_batch_tokens": 256, "max_batch_requests": 128}
BALANCED = {"policy": "balanced", "redundant_experts": 32}
# A model, a node, its count, a deployment and a placement.
SETUPS: list[tuple[str, str, int, dict[str, Any], dict[str, Any]]] = [
    ("llama-3.1-8b", "l40s", 1, {}, {}),
    ("llama-3.1-70b", "hgx-h100", 2, {"tp": 8, "pp": 2, "weight_dtype": "fp8"}, {}),
    ("qwen3-30b-a3b", "hgx-h100", 1, {"tp": 2, "ep": 2, "replicas": 4}, {"policy": "round_robin"}),
    ("qwen3-235b-a22b", "hgx-h200", 2, {"tp": 8, "prefill": {"tp": 4, "replicas": 2}}, {}),
    ("gpt-oss-120b", "hgx-b200", 1, {"tp": 2, "replicas": 2, "load_balancer": "cache_aware"}, {}),
    ("deepseek-v3", "hgx-b200", 1, {"dp": 8}, {}),
    ("deepseek-v4-flash", "hgx-b200", 1, {"dp": 8, "all_to_all": "mega_moe"}, {}),
    ("deepseek-v3", "mi355x", 1, {"dp": 8, "all_to_all": "mori"}, {}),
    ("deepseek-v3", "gb200-nvl72", 1, {"tp": 8, "dp": 2}, {}),
    ("deepseek-v3", "hgx-h200", 2, {**EP16, "all_to_all": "deepep"}, BALANCED),
    (
        "deepseek-v3",
        "hgx-h200",
        4,
        {
            **EP16,
            "max_batch_tokens": 512,
            "all_to_all": "deepep_low_latency",
            "dual_batch_overlap": True,
            "prefill": {"dp": 16, "all_to_all": "deepep_normal"},
        },
        BALANCED,
    ),
]
CHANGES: list[dict[str, Any]] = [
    {},
    {"kv_dtype": "fp8", "prefix_cache": False, "overlap_scheduling": False, "graph_max_tokens": 0},
    {"speculative": {"tokens": 2}, "stream_interval": 8, "max_context_tokens": 4096},
    {"speculative": {"tokens": 3, "draft_layers": 0}, "chunked_prefill": False},
    {"graph_max_tokens": 96, "prompt_graph_max_tokens": 192, "memory_fraction": 0.8},
    {"graphs_with_prompts": False, "prompt_wait_steps": 10, "block_tokens": 128},
    {"dp_balancer": "least_loaded", "load_balancer": "round_robin"},
]


def install(engine: str, folder: Path) -> Path:
    python = folder / engine / "bin" / "python"
    if not python.exists():
        subprocess.run(["uv", "venv", "--quiet", folder / engine], check=True)
    overrides = folder / "overrides.txt"
    overrides.write_text("".join(f"{name}; python_version < '3'\n" for name in UNNEEDED))
    # The newest is pinned, so that a conflict among its dependencies cannot bring an older one.
    command = ["uv", "pip", "install", "--quiet", "--python", str(python)]
    subprocess.run([*command, "--upgrade", "--no-deps", engine], check=True)
    ask = f"from importlib.metadata import version; print(version('{engine}'))"
    newest = subprocess.check_output([python, "-c", ask], text=True).strip()
    packages = [f"{engine}=={newest}", f"{engine}-router"]
    subprocess.run([*command, "--overrides", str(overrides), *packages], check=True)
    return python


def written_commands(moesim: Path, engine: str, scratch: Path) -> Iterator[str]:
    """Of the scenarios that fit and would start."""
    for (model, node, nodes, deployment, placement), change in itertools.product(SETUPS, CHANGES):
        scenario = {
            "model": model,
            "cluster": {"node": node, "nodes": nodes},
            "deployment": {"engine": engine, **deployment, **change},
            "placement": placement,
            "workload": {},
        }
        file = scratch / "scenario.json"
        file.write_text(json.dumps(scenario))
        done = subprocess.run(
            [moesim, "launch", file, "--json"], capture_output=True, text=True, check=False
        )
        if "does not fit in memory" in done.stderr:
            continue
        if done.returncode != 0:
            sys.exit(done.stderr)
        answer = json.loads(done.stdout)
        for pool in answer["pools"] if answer["launch"]["possible"] else []:
            for server in pool["servers"][0], pool["servers"][-1]:
                yield f"export {server['variables']}\n{pool['command']}"
            if "router" in pool:
                yield pool["router"]


def words_of(command: str, scratch: Path) -> list[str]:
    """What the program is given, once a POSIX shell has expanded the command."""
    for program in "vllm", "vllm-router", "python3":
        stub = scratch / program
        stub.write_text(f"#!/bin/sh\nprintf '%s\\0' {program} \"$@\"\n")
        stub.chmod(0o755)
    variables = {f"HOST{i}": f"192.0.2.{i + 1}" for i in range(32)}
    variables |= {"MODEL": "a model", "DRAFT_MODEL": "a drafter"}
    variables["PATH"] = f"{scratch}:{os.environ['PATH']}"
    return subprocess.check_output(["sh", "-euc", command], env=variables, text=True).split("\0")[
        :-1
    ]


def parse(words: list[str]) -> None:
    """Runs in the engine's own environment."""
    if words[0] == "vllm":
        import vllm.platforms
        from vllm.platforms.cpu import CpuPlatform

        vllm.platforms.current_platform = CpuPlatform()  # its defaults ask for a device
        from vllm.entrypoints.cli.serve import ServeSubcommand
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        if not PARSERS:
            PARSERS.append(FlexibleArgumentParser())
            ServeSubcommand().subparser_init(PARSERS[0].add_subparsers(dest="subparser"))
        ServeSubcommand().validate(PARSERS[0].parse_args(words[1:]))
    elif words[0] == "vllm-router":
        from vllm_router.launch_router import parse_router_args

        parse_router_args(words[1:])
    elif words[2] == "sglang.launch_server":
        from sglang.srt.server_args import ServerArgs

        if not PARSERS:
            PARSERS.append(argparse.ArgumentParser())
            ServerArgs.add_cli_args(PARSERS[0])
        PARSERS[0].parse_args(words[3:])
    else:
        from sglang_router.launch_router import parse_router_args as parse_sglang_router_args

        parse_sglang_router_args(words[3:])


PARSERS: list[Any] = []  # the engine's, which takes seconds to build


def accepts(words: list[str]) -> bool:
    try:
        parse(words)
    except (SystemExit, ValueError) as error:
        print(f"refused ({error}): {shlex.join(words)}")
        return False
    return True


def parse_all(engine: str) -> int:
    from importlib.metadata import version

    commands = json.load(sys.stdin)
    passed = sum(map(accepts, commands))
    print(f"{engine} {version(engine)} accepts {passed} of {len(commands)} commands.")
    print("It should refuse this one:", flush=True)
    return int(accepts(WRONG[engine]) or passed < len(commands) or not commands)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--moesim", type=Path, default=Path("build/moesim"))
    parser.add_argument("--engine", choices=ENGINES, help="check only this one")
    parser.add_argument("--parse", choices=ENGINES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.parse:
        return parse_all(arguments.parse)
    failed = False
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for engine in [arguments.engine] if arguments.engine else ENGINES:
        python = install(engine, arguments.folder)
        with tempfile.TemporaryDirectory() as name:
            written = set(written_commands(arguments.moesim, engine, Path(name)))
            commands = sorted({tuple(words_of(command, Path(name))) for command in written})
        done = subprocess.run(
            [python, __file__, arguments.folder, "--parse", engine],
            input=json.dumps(commands),
            check=False,
            text=True,
        )
        failed |= done.returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
