"""`labelengine find-errors`."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from flows.cli.console import stderr, stdout
from flows.cli.options import AsJson
from labelengine.errors import LabelEngineError

if TYPE_CHECKING:
    from detector import Detector
    from labelengine import Corpus
    from labelengine.audit.label_errors import Predictions
    from labelengine.corpus.rows import Row

_PREDICTIONS_VERSION = 1
_DEFAULT_PRINTED_COUNT = 20
_JSON_FIELDS = ("image_id", "kind", "bbox", "score", "object_id", "label", "suggested_label")


def command(
    corpus: str,
    /,
    *,
    run: Path,
    source: tuple[str, ...] = (),
    split: tuple[str, ...] = (),
    limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    as_json: AsJson = False,
) -> None:
    """Rank missing, wrongly named, badly placed and spurious boxes with a trained detector.

    Parameters
    ----------
    corpus
        Directory or s3:// URL of the corpus.
    run
        Directory of a training run, or its weights file. Best if not trained on the checked images.
    source
        Check only this source. May be repeated.
    split
        Check only this split. May be repeated.
    limit
        Print at most this many. The default is 20, and with --json all.
    """
    from detector import Detector
    from detector.inference.runtimes import open_runtime
    from labelengine import Corpus
    from labelengine.audit.label_errors import rank_errors
    from labelengine.corrections.suspects import save_suspects

    rows = Corpus(corpus).filter(source=source or None, split=split or None)
    labels = sorted(label for label in rows.label_counts() if label and label == label.strip())
    if not labels:
        raise LabelEngineError(f"The selected rows of {corpus} have no boxes to check.")
    runtime = open_runtime(run)
    trained = {label.casefold() for label in runtime.card.labels}
    prompts = [label for label in labels if label.casefold() in trained] or labels
    if skipped := sorted(set(labels) - set(prompts)):
        names = ", ".join(skipped[:5]) + (", ..." if len(skipped) > 5 else "")
        stderr.print(f"Not checked, because {run} was not trained on them: {names}")
    detector = Detector(runtime, prompts, multi_label=True)
    suspects, box_count, recall = rank_errors(predict_rows(rows, detector, run), prompts)
    hint = " A better detector would rank them more reliably." if recall < 0.7 else ""
    stderr.print(f"{run} detects {recall:.0%} of the {box_count:,} checked boxes.{hint}")
    with suppress(OSError):
        save_suspects(rows.path, suspects)

    if as_json:
        print(json.dumps([{n: getattr(s, n) for n in _JSON_FIELDS} for s in suspects[:limit]]))
        return
    for suspect in suspects[: limit or _DEFAULT_PRINTED_COUNT]:
        names = " -> ".join(dict.fromkeys(filter(None, (suspect.label, suspect.suggested_label))))
        bbox = ",".join(f"{value:.0f}" for value in suspect.bbox)
        stdout.print(
            f"{suspect.score:.2f}  {suspect.kind:<11}  {suspect.image_id}  {bbox}  {names}"
        )
    likely = Counter(suspect.kind for suspect in suspects if suspect.score >= 0.5)
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in likely.most_common()) or "none"
    stdout.print(
        f"{len(suspects):,} suspects in {len(rows):,} rows; with a score of 0.5 or more: {kinds}.\n"
        f"Review them under Suspected errors in `labelengine view {corpus}`."
    )


def predict_rows(
    rows: "Corpus", detector: "Detector", run: Path
) -> "Iterator[tuple[Row, Predictions]]":
    """Predictions are cached, so a rerun after corrections needs no inference."""
    import numpy as np
    from rich.progress import track

    from detector.models.artifact import WEIGHTS_FILE
    from labelengine.audit.error_features import MIN_SCORE
    from labelengine.storage import InferenceCache, get_cache_directory, hash_file

    weights = hash_file(run / WEIGHTS_FILE if run.is_dir() else run)
    namespace = "find-errors", _PREDICTIONS_VERSION, weights, detector.prompts, MIN_SCORE
    cache = InferenceCache(get_cache_directory() / "suspects")
    progress = track(
        rows, "Detecting", console=stderr, transient=True, disable=not stderr.is_terminal
    )
    for row in progress:
        if (content := cache.load(namespace, row.sha256, bytes).get("detections")) is None:
            detections = detector.detect(rows.image(row), threshold=MIN_SCORE)
            columns = detections.boxes, detections.classes, detections.scores
            content = np.column_stack(columns).astype("<f4").tobytes()
            with suppress(OSError):
                cache.save(namespace, row.sha256, {"detections": content})
        # All rows' predictions stay in memory, so each keeps only its best.
        table = np.frombuffer(content, "<f4").reshape(-1, 6)[: 100 + 8 * len(row.objects)].copy()
        yield row, (table[:, :4], table[:, 4].astype(np.int32), table[:, 5])
