#!/usr/bin/env python3
"""Converts the .pt files of SGLang's expert distribution recorder to counts that moesim reads.

Steps and files are summed. The files are read with PyTorch's safe loader, which runs no code.

Needs: pip install "torch>=2.6"
Example: scripts/convert_counts.py expert_distribution_recorder_*.pt --out counts.json
"""

import argparse
import json
from pathlib import Path

import torch


def read_counts(file: Path) -> torch.Tensor:
    """Gives [layer][expert]."""
    with file.open("rb") as stream:
        try:
            saved = torch.load(stream, map_location="cpu", weights_only=True)
        except Exception:  # noqa: BLE001 - a damaged file can fail the unpickler in any way
            raise ValueError(
                f"{file} is not a whole PyTorch file of plain tensors; record it again"
            ) from None
    counts = saved.get("logical_count") if isinstance(saved, dict) else None
    if not isinstance(counts, torch.Tensor):
        raise ValueError(  # noqa: TRY004 - the fault is the file's
            f"{file} has no logical_count; record with --expert-distribution-recorder-mode stat"
        )
    if counts.dim() not in (2, 3) or counts.numel() == 0:
        raise ValueError(f"{file}: logical_count must be [step][layer][expert] or [layer][expert]")
    counts = counts.double()
    if not (counts.isfinite() & (counts >= 0)).all():
        raise ValueError(f"{file}: logical_count must hold numbers of 0 or more")
    return counts.sum(0) if counts.dim() == 3 else counts


def convert(files: list[Path], out: Path) -> None:
    total = read_counts(files[0])
    for file in files[1:]:
        counts = read_counts(file)
        if counts.shape != total.shape:
            raise ValueError(
                f"{file} has other layers or experts than {files[0]}; give one model's"
            )
        total += counts
    if not total.any():
        raise ValueError("every count is zero; record while the engine serves requests")
    whole = total.equal(total.round())
    partial = Path(f"{out}.partial")
    try:
        rows = (total.long() if whole else total).tolist()
        partial.write_text(json.dumps({"logical_count": rows}) + "\n")
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE.pt")
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    options = parser.parse_args(arguments)
    if torch.__version__ < "2.6":  # compares as a version, not as text
        parser.exit(2, f"{parser.prog}: the safe loader has a hole before torch 2.6; upgrade\n")
    try:
        convert(options.files, options.out)
    except (OSError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
