"""From files to the frames that are kept, with the model loaded beforehand."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from natsort import natsorted
from PIL import Image

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer
from benchmarks.inputs import remove_directory, write_manifest

MODEL = "facebook/dinov2-small"
THRESHOLD = 0.9
MIN_STOCK_COSINE = 0.85
EVERY_FRAME_FPS = 1000


def time_engine(directory: Path, timer: Timer) -> Metrics:
    from labelengine.deduplication.frames import find_redundant_frames
    from labelengine.models.embedder import load_embedder
    from labelengine.models.hub import locate_model
    from labelengine.recipes.targets import resolve_targets
    from labelengine.settings import Settings
    from labelengine.sources.context import StageContext
    from labelengine.stages.read import read_source

    load_embedder(locate_model(MODEL))
    (selection,) = resolve_targets([directory / "source.yaml"], None).sources
    settings = Settings.model_validate({"video": {"fps": EVERY_FRAME_FPS}})
    context = StageContext(selection.manifest.root, remove_directory(directory / "work"), settings)
    redundant = {}
    with timer:
        samples = list(read_source(selection, settings, context.work_dir))
        for _, frames in groupby(samples, lambda sample: sample.sequence):
            redundant |= find_redundant_frames(list(frames), context)
    indices = {sample.id: index for index, sample in enumerate(samples)}
    return {"kept_indices": [indices[redundant.get(item.id, item.id)] for item in samples]}


def iter_sequences(root: Path) -> Iterator[Iterator[Image.Image]]:
    import av

    for video in sorted(root.glob("*.mp4")):
        yield (frame.to_image() for frame in av.open(video).decode(video=0))
    for sequence in natsorted(root.glob("*/")):
        yield (Image.open(file) for file in sorted(sequence.iterdir()))


def time_stock_model(root: Path, directory: Path, timer: Timer) -> Metrics:
    """Embeds the full frame with about the stock number of patches."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    size = {"height": 168, "width": 294}
    processor = AutoImageProcessor.from_pretrained(MODEL, size=size, do_center_crop=False)
    model = AutoModel.from_pretrained(MODEL)
    embeddings, kept_count = [], 0
    with timer, torch.inference_mode():
        for frames in iter_sequences(root):
            kept = None
            for frame in frames:
                token = model(**processor(frame, return_tensors="pt")).last_hidden_state[0, 0]
                embeddings.append(token / token.norm())
                if kept is None or kept @ embeddings[-1] < THRESHOLD:
                    kept, kept_count = embeddings[-1], kept_count + 1
    return {"embeddings": torch.stack(embeddings).tolist(), "kept_count": kept_count}


def check_similarity(metrics: dict[str, Metrics]) -> str:
    embeddings = np.array(metrics["stock"]["embeddings"])
    kept_indices = metrics["engine"]["kept_indices"]
    min_cosine = (embeddings * embeddings[kept_indices]).sum(axis=1).min()
    summary = (
        f"Of {len(embeddings)} frames, {len(set(kept_indices))} are kept; the stock path keeps "
        f"{metrics['stock']['kept_count']}. By its embeddings, the lowest cosine of a dropped "
        f"frame to its kept frame is {min_cosine:.3f}."
    )
    assert min_cosine >= MIN_STOCK_COSINE, summary
    return summary


ROWS = [
    Benchmark(
        f"dedup-{name}",
        f"Deduplication of {title}",
        {
            "engine": Candidate("UAV-Label Engine, float32 PyTorch", time_engine),
            "stock": Candidate(
                "DINOv2 on every frame, float32 PyTorch", partial(time_stock_model, root), 6
            ),
        },
        check_similarity,
        partial(write_manifest, root=str(root), **keys),
        needs_data=True,
    )
    for name, title, root, keys in (
        (
            "frames",
            "224 frames of 1280x720 from a moving drone",
            DATA_DIRECTORY / "uav123-10fps/data_seq/UAV123_10fps",
            {"images": "{sequence}/{frame}.jpg"},
        ),
        ("video", "all 436 frames of a 640x360 video", DATA_DIRECTORY / "video", {}),
    )
]
