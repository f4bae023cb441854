"""Track files of CVAT and MOT, matched to images and videos. Each box's x0 encodes its frame."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelengine.discovery import draft_manifest
from labelengine.errors import LabelEngineError
from labelengine.formats.frames import match_frames
from tests.support.builds import read_corpus_rows, read_image_drops
from tests.support.exports import (
    UNIQUE_IMAGE,
    make_panning_frame,
    read_samples,
    write_files,
    write_video,
)
from tests.support.source_trees import parse_label_file


@pytest.fixture
def root(tmp_path):
    return tmp_path / "set"


def make_task(size, start=0, step=1, mode="interpolation", **tags):
    tags |= {"size": size, "mode": mode, "start_frame": start, "frame_filter": f"step={step}"}
    return f"<task>{''.join(f'<{tag}>{text}</{tag}>' for tag, text in tags.items())}</task>"


def make_track(frames, outside=(), attributes=""):
    boxes = (
        f'<box frame="{n}" outside="{int(n in outside)}" xtl="{n}" ytl="5" xbr="{n + 9}" ybr="20"/>'
        for n in sorted([*frames, *outside])
    )
    return f'<track label="car" {attributes}>{"".join(boxes)}</track>'


def make_frame_image(n):
    return (
        f'<image name="frame_{n:06}"><box label="car" xtl="{n}" ytl="5" xbr="9" ybr="20"/></image>'
    )


def make_export(meta, *tracks):
    return f"<annotations><meta>{meta}</meta>{''.join(tracks)}</annotations>"


def make_mot(frames):
    return "".join(f"{n},1,{n},5,9,15,1,1,1.0\n" for n in frames)


def make_images(pattern, numbers):
    return {pattern.format(number): UNIQUE_IMAGE for number in numbers}


def read_frames(root):
    """The frame numbers of each labelled sample's boxes."""
    samples = read_samples(root).items()
    return {key: [item.bbox[0] for item in s.objects] for key, s in samples if s.labelled}


@settings(max_examples=40)
@given(st.integers(0, 30), st.integers(1, 5), st.integers(2, 9), st.data())
def test_video_task_frames_match_the_exported_names(tmp_path_factory, start, step, size, data):
    frames = range(start, start + step * size, step)
    present = data.draw(st.sets(st.sampled_from(frames), min_size=1))
    file = tmp_path_factory.mktemp("frames") / "annotations.xml"
    file.write_text(make_export(make_task(size, start, step), make_track(frames)))
    images = {n: f"images/frame_{n:06}.PNG" for n in present}
    matches = match_frames(parse_label_file("cvat", file), file.name, [*images.values()], [], True)
    assert [(match.row.frame, match.path) for match in matches] == [
        (n, images.get(n)) for n in frames
    ]


@pytest.mark.parametrize(
    ("task", "frames", "pattern", "numbers"),
    [
        (make_task(3, 1), [1, 2, 3], "images/frame_{:06}.PNG", [1, 2, 3]),
        (make_task(3, 10, 3), [10, 13, 16], "images/frame_{:06}.PNG", [10, 13, 16]),
        (make_task(3), [0, 1, 2], "frames/frame_{:06}.png", [1, 2, 3]),
        (make_task(9), [0, 1, 2], "frames/frame_{:06}.png", [1, 2, 3]),
        (make_task(3, mode="annotation"), [0, 1, 2], "images/clip_{:04}.jpg", [4, 6, 8]),
        (make_task(4, mode="annotation"), [0, 1, 3], "images/DJI_{:04}.jpg", [7, 8, 10]),
        ("", [1, 2, 3], "images/frame_{:06}.PNG", [1, 2, 3]),
    ],
    ids=["start", "step", "ffmpeg", "part by ffmpeg", "image task", "deleted image", "no metadata"],
)
def test_cvat_tracks_over_images(root, task, frames, pattern, numbers):
    images = make_images(pattern, numbers)
    write_files(root, images | {"annotations.xml": make_export(task, make_track(frames))})
    assert read_frames(root) == {path: [n] for path, n in zip(images, frames, strict=True)}


def test_cvat_images_of_a_video_task(root):
    export = make_export(make_task(2, 4, 2), *map(make_frame_image, [4, 6]))
    images = make_images("images/frame_{:06}.PNG", [4, 6])
    write_files(root, images | {"annotations.xml": export, "images/map.png": UNIQUE_IMAGE})
    assert read_frames(root) == dict(zip(images, [[4], [6]], strict=True))


def test_only_frames_inside_the_tracked_range_are_negatives(root):
    tracks = make_track([1, 2], [3]), make_track([5, 6]), make_track([8], [9])
    images = make_images("images/frame_{:06}.PNG", range(10))
    write_files(root, images | {"annotations.xml": make_export(make_task(10), *tracks)})
    assert list(read_frames(root).values()) == [[1], [2], [], [], [5], [6], [8]]


@pytest.mark.parametrize(
    ("numbers", "cause"), [([8, 9, 10], "not zero-padded"), ([2, 8], "2 images are present")]
)
def test_ambiguous_image_order_is_rejected(root, numbers, cause):
    export = make_export(make_task(3, mode="annotation"), make_track(range(3)))
    write_files(root, make_images("images/{}.jpg", numbers) | {"annotations.xml": export})
    with pytest.raises(LabelEngineError, match=f"{cause}.*CVAT for images"):
        draft_manifest(root)


def make_project():
    """Two tasks in Train, where the second one's frames follow the first one's, and one in Val."""
    tasks = [("1", "Train", range(2)), ("2", "Train", range(2, 4)), ("3", "Val", range(2))]
    meta = "".join(make_task(2, id=n, subset=s, source=f"flight_{n}.mp4") for n, s, _ in tasks)
    tracks = [make_track(f, attributes=f'task_id="{n}" subset="{s}"') for n, s, f in tasks]
    return make_export(f"<project><tasks>{meta}</tasks></project>", *tracks)


def test_cvat_project_with_frames(root):
    train = make_images("images/Train/frame_{:06}.PNG", range(4))
    val = make_images("images/Val/frame_{:06}.PNG", range(2))
    write_files(root, train | val | {"annotations.xml": make_project()})
    assert read_frames(root) == {path: [n] for each in (train, val) for n, path in enumerate(each)}
    assert [s.source_split for s in read_samples(root).values()] == ["train"] * 4 + ["val"] * 2


def test_cvat_project_with_videos(root):
    write_files(root, {"annotations.xml": make_project()})
    for number in "123":
        write_video(root / f"videos/flight_{number}.mp4", map(make_panning_frame, range(2)))
    expected = {"1.mp4#0": 0, "1.mp4#1": 1, "2.mp4#0": 2, "2.mp4#1": 3, "3.mp4#0": 0, "3.mp4#1": 1}
    assert read_frames(root) == {f"videos/flight_{key}": [n] for key, n in expected.items()}


def test_cvat_project_images_with_equal_names(root):
    box = '<box label="car" xtl="{}" ytl="5" xbr="9" ybr="20"/>'
    images = (
        f'<image name="a.jpg" subset="{subset}">{box.format(n)}</image>'
        for n, subset in enumerate(["north", "south"])
    )
    files = make_images("images/{}/a.jpg", ["north", "south"])
    write_files(root, files | {"annotations.xml": make_export("", *images)})
    assert read_frames(root) == {"images/north/a.jpg": [0], "images/south/a.jpg": [1]}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"a.xml": make_export(make_task(2, 1, 2, source="flight.MP4"), make_track([1, 3]))},
            [1, 3],
        ),
        ({"a.xml": make_export(make_task(5), *map(make_frame_image, [1, 3]))}, [1, 3]),
        ({"labels/flight.xml": make_export("", make_track([1, 3]))}, [1, 3]),
        ({"gt/gt.txt": make_mot([2, 4]), "gt/labels.txt": "car"}, [2, 4]),
    ],
)
def test_tracks_beside_a_video(root, files, expected):
    write_video(write_files(root, files) / "flight.mp4", map(make_panning_frame, range(5)))
    assert read_frames(root) == {"flight.mp4#1": expected[:1], "flight.mp4#3": expected[1:]}
    unlabelled = [s.frame for s in read_samples(root).values() if s.find_objects]
    assert unlabelled == [0, 2, 4]


def test_still_images_beside_a_video_are_not_its_frames(root):
    files = {"DJI_0001.JPG": UNIQUE_IMAGE, "flight.txt": make_mot(range(1, 5)), "labels.txt": "car"}
    write_video(write_files(root, files) / "flight.mp4", map(make_panning_frame, range(4)))
    assert read_frames(root) == {f"flight.mp4#{n}": [n + 1] for n in range(4)}


def test_labels_past_the_end_of_a_video_are_dropped(root, build, tmp_path):
    write_files(root, {"flight.xml": make_export("", make_track(range(3)))})
    write_video(root / "flight.mp4", [make_panning_frame(0), make_panning_frame(50)])
    build(root, tmp_path / "corpus", {"dedup.enabled": False})
    assert [row["frame"] for row in read_corpus_rows(tmp_path / "corpus")] == [0, 1]
    assert "set/flight.mp4#2" in str(read_image_drops(tmp_path / "corpus"))


@pytest.mark.parametrize("numbers", [[0, 1, 2], [10, 13, 16]])
def test_cvat_mot_frames_count_the_images_from_one(root, numbers):
    images = make_images("img1/frame_{:06}.PNG", numbers)
    write_files(root, images | {"gt/gt.txt": make_mot([1, 2, 3]), "gt/labels.txt": "car"})
    assert read_frames(root) == {path: [n] for n, path in enumerate(images, 1)}


def test_ambiguous_frame_offset_is_offered_in_the_manifest(root):
    files = {"gt/gt.txt": make_mot([1, 2]), "classes.txt": "car"}
    draft = draft_manifest(write_files(root, make_images("img1/{:06}.jpg", range(3)) | files))
    assert "frame_offset" in draft.questions[0]
    text = draft.to_yaml(root)
    assert all(line in text for line in ("labels: FILL_IN", "frame_offset: -1", "frame_offset: 0"))
