"""`labelengine export-model`"""

from pathlib import Path

from flows.cli import console


def command(
    run: Path,
    /,
    *,
    out: Path | None = None,
    prompts: str | None = None,
    size: int | None = None,
    int8: Path | None = None,
) -> None:
    """Write a trained detector as ONNX.

    Parameters
    ----------
    run
        A run directory, or its model.safetensors.
    out
        The file to write. Default: model.onnx beside the weights.
    prompts
        Prompts to fix in the model, separated by commas. Default: their vectors are an input.
    size
        The longer side that images are scaled to. Default: as in training.
    int8
        A directory of typical images. Convolutions become 8-bit, with ranges measured on them.
    """
    from detector.inference.export import export_onnx

    out = out or (run / "model.onnx" if run.is_dir() else run.with_suffix(".onnx"))
    export_onnx(run, out, prompts=prompts, size=size, int8=int8)
    console.stdout.print(f"Wrote {out}")
