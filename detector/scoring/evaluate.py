"""Scores a trained model on a target, and records how the score was computed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, harmonic_mean
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict
from PIL import Image
from rich.progress import Progress

from detector.data.image_hashes import ImageIdentity
from detector.inference.runtimes import Runtime, open_runtime
from detector.inference.tiles import get_tile_size
from detector.scoring.analysis import analyze_errors
from detector.scoring.novelty import TrainingOverlap, find_training_overlap, resolve_novel_classes
from detector.scoring.prompt_file import read_prompt_file
from detector.scoring.protocols import PROTOCOLS, ClassScore, ProtocolName, Scores
from detector.scoring.report import validate_report_directory, write_report
from detector.scoring.results import ImageResult, predict_subsets, score_results
from detector.scoring.samples import EvaluationSample, EvaluationSubset, open_target
from labelengine.core.terminal import create_console
from labelengine.errors import LabelEngineError
from labelengine.storage import Location, parse_local_path

SOURCE_PROMPTS = "source"


class GroupScore(Struct):
    ap50: float
    recall50: float


class EvaluationReport(Scores, kw_only=True):
    model: str
    sources: list[str]
    split: str
    images: int
    size: int
    tile: int | None
    protocol: ProtocolName
    prompts: dict[str, str]  # class to text
    zero_shot: bool
    trained_on: TrainingOverlap
    novel: list[str]  # for `zsd` and `gzsd`
    groups: dict[str, GroupScore]  # for `gzsd`: base, novel and harmonic_mean
    left_out: dict[str, int]  # images and boxes that could not be read, by reason
    incomplete_images: int  # where a correct detection may have no box to match
    model_labelled_objects: int


def evaluate(
    run: str | Path,
    target: str | Location,
    *,
    split: str | None = None,
    protocol: ProtocolName = "coco",
    size: int | None = None,
    tile: int | None = None,
    prompts: str | Path = SOURCE_PROMPTS,
    novel: str | None = None,
    data_root: Path | None = None,
    out: str | Path | None = None,
) -> EvaluationReport:
    """Implements `labelengine eval`; docs/scoring.md explains the arguments."""
    if novel and protocol not in ("zsd", "gzsd"):
        raise LabelEngineError("--novel needs --protocol zsd or gzsd.")
    if out is not None:
        validate_report_directory(out := parse_local_path(out, "--out"))
    runtime = open_runtime(run)
    card, size = runtime.card, size or runtime.card.train_settings.image_size
    if tile is None and not card.inference.tile_size:
        tile = 0
    with open_target(target, split, data_root) as subsets:
        texts, novel_names = _choose_prompts(subsets, prompts, protocol, novel)
        if runtime.fixed_prompts and set(texts.values()) != set(runtime.fixed_prompts):
            raise LabelEngineError(
                f"{run} has the fixed prompts {', '.join(runtime.fixed_prompts)}, and this score "
                f"needs {', '.join(texts.values())}. Export again, or pass --prompts FILE."
            )
        results, images = _predict(runtime, subsets, texts, protocol, size, tile)
        split_names = " + ".join(dict.fromkeys(subset.split for subset in subsets))
        if (scores := score_results(results, list(texts), PROTOCOLS[protocol])) is None:
            raise LabelEngineError(
                f"{target} has no labelled object to score in the split '{split_names}'. "
                "Choose another with --split, or inspect it with `labelengine check`."
            )
        sources, identities = [item.source for item in subsets], [item.identity for item in images]
        overlap = find_training_overlap(
            card, runtime.training_images, sources, identities, list(texts)
        )
        leaked = set(novel_names) & set(overlap.classes) if novel_names else overlap.sources
        tile_sizes = (get_tile_size(item.size, size, tile, card.inference) for item in images)
        report = EvaluationReport(
            **asdict(scores),
            model=card.train_settings.model,
            sources=sources,
            split=split_names,
            images=len(results),
            size=size,
            tile=tile or max(tile_sizes) or None,
            protocol=protocol,
            prompts=texts,
            zero_shot=not (overlap.images or leaked),
            trained_on=overlap,
            novel=novel_names,
            groups=_score_groups(scores.classes, novel_names) if protocol == "gzsd" else {},
            left_out=dict(sum((subset.left_out for subset in subsets), Counter[str]())),
            incomplete_images=sum(not item.is_complete for item in results),
            model_labelled_objects=sum(item.model_labelled_count for item in results),
        )
        if out is not None:
            thresholds = {name: card.inference.get_threshold(text) for name, text in texts.items()}
            names = [item.name for item in images]
            analysis = analyze_errors(results, names, thresholds, card.inference.iou)
            write_report(Path(out), report, analysis, lambda index: images[index].reload())
    return report


class _ScoredImage(NamedTuple):
    name: str
    size: tuple[int, int]
    identity: ImageIdentity
    reload: Callable[[], Image.Image]


def _choose_prompts(
    subsets: Sequence[EvaluationSubset], prompts: str | Path, protocol: str, novel: str | None
) -> tuple[dict[str, str], list[str]]:
    """Returns the prompt of each class to score, and the novel classes."""
    texts = {name: name for subset in subsets for name in subset.classes}
    aliases = {alias: name for subset in subsets for alias, name in subset.aliases.items()}
    if prompts != SOURCE_PROMPTS:
        texts = read_prompt_file(Path(prompts), list(texts), aliases)
    if protocol not in ("zsd", "gzsd"):
        return texts, []
    names = resolve_novel_classes([item.source for item in subsets], list(texts), aliases, novel)
    return {name: texts[name] for name in names} if protocol == "zsd" else texts, names


def _predict(
    runtime: Runtime,
    subsets: Sequence[EvaluationSubset],
    texts: Mapping[str, str],
    protocol: ProtocolName,
    size: int,
    tile: int | None,
) -> tuple[list[ImageResult], list[_ScoredImage]]:
    images, console = [], create_console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Scoring", total=sum(subset.count for subset in subsets))

        def record(sample: EvaluationSample) -> None:
            images.append(
                _ScoredImage(sample.name, sample.image.size, sample.identity, sample.reload_image)
            )
            bar.advance(task)

        results = predict_subsets(
            runtime, subsets, texts, PROTOCOLS[protocol], size=size, tile=tile, on_sample=record
        )
    return results, images


def _score_groups(classes: Mapping[str, ClassScore], novel: Sequence[str]) -> dict[str, GroupScore]:
    groups = {}
    for group, is_novel in (("base", False), ("novel", True)):
        if members := [item for name, item in classes.items() if (name in novel) == is_novel]:
            ap50, recall = fmean(m.ap50 for m in members), fmean(m.recall50 for m in members)
            groups[group] = GroupScore(ap50, recall)
    if len(groups) == 2:
        groups["harmonic_mean"] = GroupScore(
            float(harmonic_mean([item.ap50 for item in groups.values()])),
            float(harmonic_mean([item.recall50 for item in groups.values()])),
        )
    return groups
