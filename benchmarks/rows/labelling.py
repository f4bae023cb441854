"""One unlabelled photo to its final labels, without the time to load the models."""

from functools import partial
from pathlib import Path

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer
from benchmarks.inputs import remove_directory

IMAGE = "0000001_02999_d_0000005.jpg"  # of VisDrone's validation split, which nothing was tuned on
MAX_COUNT = 4000
GRID = {
    "models": {"proposer": "facebook/sam-vit-base", "detector": "none"},
    "proposals": {"method": "grid", "count": MAX_COUNT},
    "naming": {"max_crops": MAX_COUNT},
}


def label_image(overrides: dict[str, object], directory: Path, timer: Timer) -> Metrics:
    from PIL import Image

    from labelengine.audit.runner import select_samples
    from labelengine.labelling.classifiers import create_classifier
    from labelengine.labelling.labeller import label_sample, propose_sample
    from labelengine.labelling.matching import match_predictions
    from labelengine.labelling.proposers import create_proposers
    from labelengine.models.hub import locate_model
    from labelengine.models.sam import load_segmenter
    from labelengine.models.sam_grid import load_sam
    from labelengine.models.siglip import load_siglip
    from labelengine.recipes.targets import resolve_targets
    from labelengine.settings import Settings
    from labelengine.vocabulary import Vocabulary

    settings, vocabulary = Settings.model_validate(overrides), Vocabulary.load_seed()
    sources = resolve_targets([directory / "recipe.yaml"], DATA_DIRECTORY).sources
    samples = select_samples(sources, settings, remove_directory(directory / "work"), count=7)
    item = next(item for item in samples if item.sample.path.endswith(IMAGE))
    files = locate_model(settings.models.get_model_name("proposer"))
    (load_sam if overrides else load_segmenter)(files)
    for detector in create_proposers(settings)[1:]:
        detector.propose_boxes([Image.new("RGB", (32, 32))], ())
    with timer:
        propose_sample(item.sample, item.context)
    propose_seconds = timer.seconds.pop()
    load_siglip(locate_model(settings.models.get_model_name("namer")))
    # This embeds the vocabulary, which happens once per corpus.
    create_classifier(item.sample.image, item.context, vocabulary).classify_boxes([(0, 0, 9, 9)])
    with timer:
        objects = label_sample(item.sample, item.context, ())[0].objects
    timer.seconds[-1] += propose_seconds
    results = match_predictions(objects, item.truth, "broad", vocabulary)
    results.sort(key=lambda r: -(r.prediction.label_score or 0) * (r.prediction.box_score or 0))
    return {
        "propose_seconds": propose_seconds,
        "object_count": len(item.truth.objects),
        "is_correct": [result.match is not None for result in results if result.is_scored],
    }


def check_accuracy(metrics: dict[str, Metrics]) -> str:
    engine, grid = metrics["ours"], metrics["grid"]
    top_labels = engine["is_correct"][: len(grid["is_correct"])]
    assert sum(top_labels) >= sum(grid["is_correct"]), "less precise at the same label count"
    return (
        f"Of {engine['object_count']} objects, {sum(engine['is_correct'])} of our "
        f"{len(engine['is_correct'])} labels are correct, and {sum(grid['is_correct'])} of the "
        f"grid's {len(grid['is_correct'])}; of our top {len(top_labels)}, {sum(top_labels)}. "
        f"Proposing: {engine['propose_seconds']:.1f} s against {grid['propose_seconds']:.1f} s."
    )


def write_recipe(directory: Path) -> None:
    source = f"{{source: visdrone, root: '{DATA_DIRECTORY / 'visdrone-det'}'}}"
    (directory / "recipe.yaml").write_text(f"sources: [{source}]\n")


ROW = Benchmark(
    "labelling",
    "One unlabelled 1920x1080 VisDrone photo to final labels",
    {
        "ours": Candidate("The `small` models, float32 PyTorch", partial(label_image, {})),
        "grid": Candidate(
            "segment-anything's grid with ViT-B, the same classifier, float32",
            partial(label_image, GRID),
            10,
        ),
    },
    check_accuracy,
    write_recipe,
    rounds=1,
    needs_data=True,
)
