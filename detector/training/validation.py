"""Scores the averaged weights on the validation rows, distributed over the processes."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from torch import Tensor

from detector.inference.runtimes import TorchRuntime
from detector.models.artifact import ModelArtifact
from detector.scoring.protocols import PROTOCOLS, Scores
from detector.scoring.results import ImageResult, predict_subsets, score_results
from detector.scoring.samples import load_corpus_subsets
from detector.scoring.thresholds import fit_thresholds
from detector.training.data import TrainingData
from detector.training.distributed import DistributedContext
from labelengine.corpus.reader import Corpus


@dataclass
class BestWeights:
    step: int
    fitness: float
    thresholds: dict[str, float]
    weights: dict[str, Tensor]


@dataclass
class Validation:
    data: TrainingData
    context: DistributedContext
    keep_best: bool
    scores: list[tuple[int, float, float]] = field(default_factory=list)  # step, mAP and AP50
    best: BestWeights | None = None

    def predict(self, artifact: ModelArtifact, rows: Corpus) -> tuple[list[ImageResult], list[str]]:
        """Every process must call this. Returns all results, and the class names."""
        entries = [entry for entry in rows.index.sources if entry.name in rows.sources]
        labels = {name for entry in entries for name in entry.counts.labels}
        names = sorted(labels - set(self.data.sampler.excluded))
        subsets = load_corpus_subsets(rows[self.context.rank :: self.context.world_size])
        runtime = TorchRuntime(artifact, self.context.device)
        results = predict_subsets(
            runtime, subsets, {n: n for n in names}, PROTOCOLS["coco"], tile=0
        )
        return [item for part in self.context.all_gather(results) for item in part], names

    def run(self, artifact: ModelArtifact) -> Scores | None:
        results, names = self.predict(artifact, self.data.validation)
        if (scores := score_results(results, names, PROTOCOLS["coco"])) is None:
            return None
        self.scores.append((artifact.card.step, scores.map, scores.ap50))
        # Weighted by object count: the AP of a class with two objects is mostly noise.
        values = [(item.map + item.ap50, item.objects) for item in scores.classes.values()]
        fitness = fmean(*zip(*values, strict=True))
        if self.keep_best and (self.best is None or fitness >= self.best.fitness):
            card = artifact.card
            thresholds = fit_thresholds(results, names, card.labels, card.inference.iou)
            weights = {name: value.cpu().clone() for name, value in artifact.weights.items()}
            self.best = BestWeights(card.step, fitness, thresholds, weights)
        return scores

    def get_state(self) -> dict[str, Any]:
        return {"scores": self.scores, "best": self.best and vars(self.best)}

    def restore(self, state: dict[str, Any]) -> None:
        self.scores = state["scores"]
        self.best = BestWeights(**state["best"]) if state["best"] else None
