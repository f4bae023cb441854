"""The vocabulary stage: maps the models' labels to the corpus's names."""

from collections import Counter
from collections.abc import Iterator

from labelengine.execution.jobs import JobGroup
from labelengine.stages.base import BaseStage
from labelengine.stages.state import BuildState
from labelengine.vocabulary import extend_vocabulary


class VocabularyStage(BaseStage):
    name = "write"

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        """Runs in the planner, since it needs only the metadata."""
        source_labels: set[str] = set()
        model_labels: Counter[str] = Counter()
        for source in state.sources:
            corrections = source.record.corrections.values()
            source_labels.update(source.labels, *(item.labels for item in corrections))
            target_classes = set(source.record.target_classes)  # they keep the user's spelling
            source_labels.update(target_classes, filter(None, source.record.class_map.values()))
            for sample in source.samples:
                model_labels.update(set(sample.model_labels) - target_classes)
        state.vocabulary, state.label_map = extend_vocabulary(
            state.seed_vocabulary, state.vocabulary, sorted(source_labels), model_labels
        )
        return iter(())
