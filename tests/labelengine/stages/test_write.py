"""Location removal, flight metadata and final labels in written rows."""

import io
import shutil
import zipfile

import msgspec
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from labelengine.core.records import ImageReference, Instance, Sample
from labelengine.corpus.index import Counts, SourceEntry
from labelengine.stages.source import SourceRecord, SourceState
from labelengine.stages.write import get_label_map, rename_labels
from tests.support.builds import assert_verifies, make_source, read_corpus_rows

LATITUDE = 46.5


@pytest.fixture
def geotagged_source(tmp_path):
    manifest = make_source(tmp_path, "a", 2)
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2024:05:06 07:08:09"}
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "N",
        GPS.GPSLatitude: (46.0, 30.0, 0.0),
        GPS.GPSLongitudeRef: "E",
        GPS.GPSLongitude: (8.0, 15.0, 0.0),
    }
    for path in tmp_path.glob("a/images/*"):
        Image.open(path).copy().save(path, exif=exif)
    return manifest


def read_rows(corpus):
    return read_corpus_rows(corpus) + read_corpus_rows(corpus, "uavcap")


def open_image(row):
    return Image.open(io.BytesIO(row["image"]["bytes"]))


def has_archived_location(corpus):
    archives = map(zipfile.ZipFile, corpus.glob("build/*.zip"))
    results = [archive.read(name) for archive in archives for name in archive.namelist()]
    return any(msgspec.msgpack.encode(LATITUDE) in result for result in results)


def assert_has_no_location(corpus):
    for row in read_rows(corpus):
        assert not open_image(row).getexif().get_ifd(IFD.GPSInfo)
        assert row["latitude"] is row["longitude"] is None and row["captured_at"].year == 2024
    assert not has_archived_location(corpus)
    assert_verifies(corpus)


def test_location_is_removed_without_recompression(tmp_path, build, geotagged_source):
    build(geotagged_source, tmp_path / "corpus")
    assert_has_no_location(tmp_path / "corpus")
    actual = [open_image(row).tobytes() for row in read_rows(tmp_path / "corpus")]
    assert actual == [Image.open(path).tobytes() for path in sorted(tmp_path.glob("a/images/*"))]


@pytest.mark.parametrize("has_files", [True, False])
def test_a_later_build_cleans_earlier_rows(tmp_path, build, endpoint, geotagged_source, has_files):
    corpus, settings = tmp_path / "corpus", {"captions.count": 1, "endpoint.url": endpoint.url}
    build(geotagged_source, corpus, settings | {"metadata.keep_location": True})
    assert [row["latitude"] for row in read_rows(corpus)] == [LATITUDE] * 3
    assert all(open_image(row).getexif().get_ifd(IFD.GPSInfo) for row in read_rows(corpus))
    assert has_archived_location(corpus)
    if not has_files:
        shutil.rmtree(tmp_path / "a")
    result = build([], corpus, settings | {"metadata.keep_location": False})
    assert len(read_rows(corpus)) == 3 and "caption" not in result.worked
    assert_has_no_location(corpus)


def test_model_labels_pass_through_the_vocabulary_and_the_class_map():
    entry = SourceEntry("a", "cod", None, None, None, None, None, {}, Counts())
    manifest = {"class_map": {"car": "vehicle", "tree": None}}
    record = SourceRecord(entry=entry, settings={}, manifest=manifest, target_classes=["cattle"])
    vocabulary_names = {"red cars": "car", "trees": "tree", "shadow": None}
    labels = [*((name, "model") for name in [*vocabulary_names, "cattle"]), ("Cars", "imported")]
    objects = [Instance(0, (0, 0, 1, 1), label=label, label_by=by) for label, by in labels]
    sample = Sample("a/0", "a", "0", ImageReference("0", "0"), 1, 1, objects=objects)
    drops = rename_labels(sample, get_label_map(SourceState(record, None), vocabulary_names))
    assert [item.label for item in sample.objects] == ["vehicle", "cattle", "Cars"]
    assert [drop.reason for drop in drops] == ["dropped by class_map", "not the name of an object"]
