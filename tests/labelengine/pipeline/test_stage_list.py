from functools import partial

import pytest

from labelengine.errors import LabelEngineError
from labelengine.execution.jobs import Job, JobGroup
from labelengine.pipeline.build import build_labelled_corpus
from labelengine.pipeline.stage_list import STAGES
from labelengine.stages.base import BaseStage, StageEstimate
from labelengine.stages.vocabulary import VocabularyStage
from labelengine.storage import compute_digest
from tests.support.builds import make_image, make_source, read_corpus_rows, read_image_drops


class DropFirstStage(BaseStage):
    name = "first"

    def plan_jobs(self, state):
        jobs = []
        for source in state.sources:
            if ids := [sample.id for sample in source.samples]:
                jobs.append(Job(compute_digest(ids), source.name, len(ids), partial(min, ids)))
            jobs += source.create_forecast_jobs(source.forecast["images"])
        yield JobGroup(self.name, "cpu", jobs, "Dropping")

    def apply_results(self, group, state):
        for source, jobs in state.iter_source_jobs(group):
            for job in jobs:
                source.drop_samples(self.name, {state.store.read(job.key, str): ("first", "")})

    def estimate_cost(self, group, hardware):
        return StageEstimate(seconds=10 * group.image_count)


@pytest.fixture
def registered_stage():
    STAGES.insert(STAGES.index(VocabularyStage), DropFirstStage)
    yield
    STAGES.remove(DropFirstStage)


def test_one_line_registers_a_stage_with_its_dry_run(tmp_path, build, registered_stage):
    source, corpus = make_source(tmp_path, "a"), tmp_path / "corpus"
    lines = build(source, corpus, dry_run=True).estimate.lines
    assert [(line.images, line.seconds) for line in lines if line.stage == "first"] == [(6, 60)]
    assert build(source, corpus, until="first").worked == {"read": 6, "first": 6}
    assert build(source, corpus).worked == {"write": 5}
    assert read_image_drops(corpus) == {"a/images/000.jpg": ("first", "")}


def test_an_unknown_stage_name_is_refused(tmp_path, build):
    with pytest.raises(
        LabelEngineError, match="none of read, dedup, propose, label, write, caption"
    ):
        build([], tmp_path / "corpus", until="first")


def test_a_labelled_corpus_omits_unlabelled_images(tmp_path):
    source = make_source(tmp_path, "a", 2, unlabelled="cod")
    make_image("unlabelled").save(tmp_path / "a/images/other.jpg")
    build_labelled_corpus(source, tmp_path / "corpus")
    assert [len(row["objects"]) for row in read_corpus_rows(tmp_path / "corpus")] == [2, 2]
