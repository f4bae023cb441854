"""A corpus is complete without its work directory, and loses no row unless asked to."""

import random
import shutil

import pytest

from labelengine.errors import LabelEngineError
from tests.support.builds import (
    assert_verifies,
    make_image,
    make_source,
    read_corpus_rows,
    read_index_json,
    save_edit,
)

SEED_COUNT = 3
SETTINGS = [
    {"split.val_share": 0.4},
    {"split.val_share": 0},
    {"tiles.size": 100, "tiles.above": 64},
    {"tiles.enabled": False},
    {"shards.jpeg_quality": 80},
]


class Project:
    """Applies each operation to two corpora, of which only `cached` keeps its work directory."""

    def __init__(self, directory, build, seed):
        self.directory, self.build_corpus, self.random = directory, build, random.Random(seed)
        self.corpus_directory = directory / "corpora"
        self.sources, self.holdouts, self.unavailable = [], [], set()
        self.required_ids, self.corrected_labels = set(), {}
        self.operation_count = 0

    @property
    def corpora(self):
        return [self.corpus_directory / name for name in ("cached", "uncached")]

    def build(self, names=(), settings=None, **options):
        for corpus in self.corpora:
            targets = [self.directory / f"{name}.yaml" for name in names]
            self.build_corpus(targets, corpus, settings, **options)

    def choose_available_source(self):
        names = [name for name in self.sources if name not in self.unavailable]
        return self.random.choice(names) if names else self.add_source()

    def add_source(self):
        name = f"source{self.operation_count}"
        make_source(self.directory, name, 3)
        if self.corpora[0].exists():  # a fourth image, which copies a row
            row = self.random.choice(read_corpus_rows(self.corpora[0]))
            (self.directory / name / "images/003.jpg").write_bytes(row["image"]["bytes"])
            (self.directory / name / "labels/003.txt").touch()
        self.build([name])
        self.sources.append(name)
        self.required_ids |= {f"{name}/images/{index:03}.jpg" for index in range(3)}
        return name

    def correct_image(self):
        image_id, label = self.random.choice(sorted(self.required_ids)), f"c{self.operation_count}"
        x = self.random.randrange(100)
        for corpus in self.corpora:
            save_edit(corpus, image_id, label, (x, 40, x + 20, 60))
        self.build()
        self.corrected_labels[label] = image_id

    def change_setting(self):
        self.build([self.choose_available_source()], self.random.choice(SETTINGS))

    def rebuild_source(self):
        self.build([self.choose_available_source()])

    def remove_source(self):
        if len(self.sources) > 1:
            name = self.sources.pop(self.random.randrange(len(self.sources)))
            self.build(remove=[name])
            self.required_ids = {i for i in self.required_ids if not i.startswith(f"{name}/")}

    def add_holdout(self):
        name, holdout = self.choose_available_source(), f"holdout{self.operation_count}"
        (self.directory / holdout).mkdir()
        shutil.copy(self.directory / name / "images/000.jpg", self.directory / holdout)
        self.build(holdouts=[self.directory / holdout])
        self.holdouts.append(holdout)
        self.required_ids.discard(f"{name}/images/000.jpg")

    def remove_holdout(self):
        if self.holdouts:
            self.build(remove=[self.holdouts.pop()])

    def swap_card(self):
        name = self.choose_available_source()
        for path in (self.directory / name / "images").iterdir():
            make_image((name, path.name, "second card")).save(path)
        for corpus in self.corpora:
            with pytest.raises(LabelEngineError, match=f"--replace {name}"):
                self.build_corpus(self.directory / f"{name}.yaml", corpus)
        self.unavailable.add(name)

    def replace_source(self):
        if names := sorted(self.unavailable.intersection(self.sources)):
            name = self.random.choice(names)
            shutil.rmtree(self.directory / name, ignore_errors=True)
            make_source(self.directory, name, 3)
            for path in (self.directory / name / "images").iterdir():
                make_image((name, path.name, self.operation_count)).save(path)
            self.build([name], replace=[name])
            self.unavailable.remove(name)
            items = self.corrected_labels.items()
            self.corrected_labels = {k: v for k, v in items if not v.startswith(f"{name}/")}

    def delete_source_files(self):
        name = self.choose_available_source()
        shutil.rmtree(self.directory / name)
        self.unavailable.add(name)

    def move_everything(self):
        relative = self.corpus_directory.relative_to(self.directory)
        self.directory = self.directory.rename(self.directory.with_name(f"p{self.operation_count}"))
        self.corpus_directory = self.directory / relative
        self.build()

    def move_corpora(self):
        destination = self.directory / f"moved{self.operation_count}/corpora"
        destination.parent.mkdir()
        self.corpus_directory = self.corpus_directory.rename(destination)
        self.build()

    def check_corpora(self):
        cached, uncached = self.corpora
        assert read_index_json(uncached) == read_index_json(cached)
        rows = read_corpus_rows(cached)
        assert self.required_ids <= {row["parent_id"] for row in rows}
        labels = {(item["label"], row["parent_id"]) for row in rows for item in row["objects"]}
        assert {
            pair for pair in self.corrected_labels.items() if pair[1] in self.required_ids
        } <= labels


OPERATIONS = [
    *[Project.add_source, Project.correct_image, Project.change_setting] * 2,
    Project.rebuild_source,
    Project.remove_source,
    Project.add_holdout,
    Project.remove_holdout,
    Project.swap_card,
    Project.replace_source,
    Project.delete_source_files,
    Project.move_everything,
    Project.move_corpora,
]


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_deleting_the_work_directory_changes_no_later_result(tmp_path, build, monkeypatch, seed):
    monkeypatch.setattr("labelengine.report.write_report", lambda *_: None)
    project = Project(tmp_path / "project", build, seed)
    for operation in [Project.add_source, *project.random.sample(OPERATIONS, len(OPERATIONS))]:
        project.operation_count += 1
        operation(project)
        project.check_corpora()
        if project.random.random() < 0.7:
            shutil.rmtree(project.corpora[1] / ".work", ignore_errors=True)
    assert_verifies(project.corpora[1])
