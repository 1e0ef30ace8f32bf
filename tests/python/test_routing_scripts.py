import base64
import io
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy
import pytest
import tokenizers
import torch
import transformers

import convert_counts
import record_routing

MOESIM = Path(__file__).parents[2] / "build" / "moesim"
TINY = {
    "vocab_size": 32,
    "hidden_size": 32,
    "intermediate_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_experts_per_tok": 2,
    "max_position_embeddings": 64,
    "initializer_range": 0.5,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": 0,
}
FAMILIES = {
    "mixtral": {"num_local_experts": 8},
    "qwen3_moe": {"num_experts": 8, "moe_intermediate_size": 16},
    "olmoe": {"num_experts": 8},
    "gpt_oss": {"num_local_experts": 8, "head_dim": 16},
    "llama4_text": {"num_local_experts": 8, "head_dim": 16, "intermediate_size_mlp": 16},
}


def tiny_model(family: str, **settings: Any) -> Any:
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(family, **{**TINY, **settings})
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def simulated_routing(model: Path, source: str, file: Path) -> Any:
    scenario = {
        "model": str(model),
        "cluster": {"node": "hgx-h100"},
        "fidelity": "exact",
        "routing": {"source": source, "file": str(file)},
        "workload": {"requests": 2, "input_tokens": 4, "output_tokens": 3},
    }
    path = file.with_name("scenario.json")
    path.write_text(json.dumps(scenario))
    run = subprocess.run([MOESIM, "run", path, "--json"], capture_output=True, check=False)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)["routing"]


def refusal(script: Any, capsys: Any, *arguments: object) -> str:
    with pytest.raises(SystemExit) as stop:
        script.main([str(argument) for argument in arguments])
    assert stop.value.code == 2
    return str(capsys.readouterr().err)


@pytest.fixture
def saved_model(tmp_path: Path) -> Path:
    folder = tmp_path / "model"
    tiny_model("mixtral", **FAMILIES["mixtral"]).save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "a": 1, "b": 2}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words)
    tokenizer.chat_template = "b {{ messages[0].content }} b"
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", FAMILIES)
def test_the_trace_is_the_top_k_of_the_models_own_logits(family: str) -> None:
    model = tiny_model(family, **FAMILIES[family])
    whole = model.generate(torch.tensor([[5, 9, 2]]), max_new_tokens=4)
    logits = model(whole[:, :-1], output_router_logits=True).router_logits
    trace = list(record_routing.record(model, [[5, 9, 2]], 4))
    assert [token["phase"] for token in trace] == 3 * ["prefill"] + 3 * ["decode"]
    for position, token in enumerate(trace):
        assert token["experts"] == [layer[position].topk(2).indices.tolist() for layer in logits]


def test_deepseeks_bias_counts_and_its_dense_layer_is_left_out() -> None:
    model = tiny_model(
        "deepseek_v3",
        n_routed_experts=8,
        n_group=2,
        topk_group=1,
        first_k_dense_replace=1,
        moe_intermediate_size=16,
    )
    for layer in model.model.layers[1:]:
        layer.mlp.gate.e_score_correction_bias[[5, 6]] = 10  # a sigmoid is at most 1
    trace = list(record_routing.record(model, [[1, 2, 3]], 2))
    assert [[sorted(layer) for layer in token["experts"]] for token in trace] == 4 * [2 * [[5, 6]]]


def test_a_dense_model_is_refused() -> None:
    with pytest.raises(ValueError, match="no layer with experts"):
        list(record_routing.record(tiny_model("llama"), [[1]], 1))


@pytest.mark.parametrize(("flags", "added"), [([], 0), (["--chat"], 2)])
def test_moesim_replays_a_recording(saved_model: Path, flags: list[str], added: int) -> None:
    prompts, trace = saved_model / "prompts.txt", saved_model / "trace.jsonl"
    prompts.write_bytes(b"\xef\xbb\xbfa b a\r\n\r\nb\r\n")
    record_routing.main(
        [str(saved_model), str(prompts), f"--out={trace}", "--new-tokens=3", *flags]
    )
    requests = [json.loads(line)["request"] for line in trace.read_text().splitlines()]
    assert requests == (3 + added + 2) * [0] + (1 + added + 2) * [1]
    # 2 requests of 4 + 3 - 1 tokens, in 3 layers, choose 2 experts each.
    assert simulated_routing(saved_model, "tokens", trace)["assignments"] == 72


def test_bad_prompts_name_the_line(saved_model: Path, capsys: Any) -> None:
    prompts, trace = saved_model / "prompts.jsonl", saved_model / "trace.jsonl"
    prompts.write_text('{"prompt": "a"}\n{"text": "b"}\n')
    assert "line 2" in refusal(record_routing, capsys, saved_model, prompts, "--out", trace)
    assert not trace.exists()


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_moesim_reads_routed_experts_as_numpy_writes_them(saved_model: Path, engine: str) -> None:
    routed = numpy.tile([3, 7], (6, 3, 1))
    if engine == "vllm":
        stream = io.BytesIO()
        numpy.save(stream, routed.astype(numpy.uint16))
        response: Any = {
            "choices": [{"routed_experts": base64.b64encode(stream.getvalue()).decode()}]
        }
    else:
        text = base64.b64encode(routed.astype(numpy.int32).tobytes()).decode()
        response = {
            "meta_info": {"prompt_tokens": 4, "completion_tokens": 3, "routed_experts": text}
        }
    file = saved_model / "response.json"
    file.write_text(json.dumps(response))
    assert simulated_routing(saved_model, "tokens", file)["experts_touched_mean"] == 2


def test_counts_are_summed_over_steps_and_files(saved_model: Path) -> None:
    file, out = saved_model / "dump.pt", saved_model / "counts.json"
    steps = torch.arange(1, 9, dtype=torch.int32).repeat(5, 3, 1)
    torch.save(
        {"rank": 0, "logical_count": steps, "average_utilization_rate_over_window": None}, file
    )
    convert_counts.main([str(file), str(file), "--out", str(out)])
    assert json.loads(out.read_text()) == {"logical_count": 3 * [list(range(10, 90, 10))]}
    assert simulated_routing(saved_model, "counts", out)["assignments"] == 72


class NotATensor:
    pass


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"logical_count": torch.ones(2, 2), "other": NotATensor()}, "plain tensors"),
        ({"records": []}, "recorder-mode stat"),
        ({"logical_count": torch.ones(4)}, "[layer][expert]"),
        ({"logical_count": torch.full((2, 2), torch.nan)}, "0 or more"),
        ({"logical_count": torch.zeros(2, 2)}, "zero"),
    ],
)
def test_bad_counts_are_refused(tmp_path: Path, capsys: Any, saved: Any, message: str) -> None:
    torch.save(saved, tmp_path / "dump.pt")
    out = tmp_path / "counts.json"
    assert message in refusal(convert_counts, capsys, tmp_path / "dump.pt", "--out", out)
    assert not out.exists()
