import json
from importlib.util import find_spec

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from detector import Detector
from detector.models.artifact import InferenceDefaults
from labelengine.errors import BadFileError, LabelEngineError
from tests.detector.runtimes import BlobRuntime, TwoLabelRuntime, draw_rectangles

OBJECTS = [("car", (40, 24, 120, 64)), ("person", (400, 200, 432, 280))]


def assert_detections(detections, objects, tolerance):
    assert sorted(detections.labels) == sorted(label for label, _ in objects)
    for label, box in objects:
        label_boxes = detections.boxes[np.array(detections.labels) == label]
        assert np.abs(label_boxes - box).max(axis=1).min() <= tolerance


def write_video(path, frames, size=(320, 180)):
    """Ten frames a second of a car that moves 8 px in each."""
    with av.open(path, "w") as container:
        stream = container.add_stream("mjpeg", 10)
        (stream.codec_context.width, stream.codec_context.height), stream.codec_context.pix_fmt = (
            size,
            "yuvj444p",
        )
        for number in range(frames):
            image = draw_rectangles(size, [("car", (8 * number, 40, 8 * number + 48, 80))])
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


@pytest.mark.parametrize(("model", "shape"), [("cage-s", (160, 256)), ("rt-ovad", (256, 256))])
def test_every_form_of_an_image_gives_boxes_in_its_upright_pixels(tmp_path, model, shape):
    image, runtime = draw_rectangles((1024, 600), OBJECTS), BlobRuntime(model)
    image.save(tmp_path / "a.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.rotate(90, expand=True).save(tmp_path / "b.jpg", exif=exif, quality=95, subsampling=0)
    forms = [image, image.convert("RGBA"), np.asarray(image), str(tmp_path / "a.png")]
    for form in [*forms, tmp_path / "b.jpg", (tmp_path / "b.jpg").read_bytes()]:
        assert_detections(Detector(runtime, "person, car").detect(form), OBJECTS, tolerance=2.5)
    assert set(runtime.shapes) == {shape}


def test_prompts_threshold_and_limit_select(blob_runtime):
    image = draw_rectangles((512, 300), OBJECTS)
    assert Detector("run").prompts == ("car", "person", "boat")
    assert Detector("run", " Person,,boat, boat").detect(image).labels == ["Person"]
    assert len(Detector("run").detect(image, threshold=0.95)) == 0
    assert len(Detector("run").detect(image, limit=1)) == 1


@pytest.mark.parametrize("size", [(1, 1), (2000, 1), (3, 700)])
def test_extreme_aspect_ratios_are_accepted(blob_runtime, size):
    assert len(Detector("run").detect(Image.new("L", size), tile=512)) == 0


def test_invalid_arguments_are_refused(blob_runtime):
    with pytest.raises(LabelEngineError, match="no prompt"):
        Detector("run", " , ")
    with pytest.raises(LabelEngineError, match="multiple of 32"):
        Detector("run", size=500)
    with pytest.raises(LabelEngineError, match="too small"):
        Detector("run").detect(draw_rectangles((9, 9), []), tile=8)
    for array in (np.zeros((3, 64, 64), np.uint8), np.zeros((64, 64, 3))):
        with pytest.raises(LabelEngineError, match="Pass uint8 RGB"):
            Detector("run").detect(array)


def test_a_large_image_is_tiled_unless_that_is_turned_off(blob_runtime):
    small = [("car", (x, 1000, x + 24, 1024)) for x in range(100, 3000, 200)]
    large = [("boat", (500, 100, 2400, 900))]
    image = draw_rectangles((3000, 1200), small + large)
    assert_detections(Detector("run").detect(image), small + large, tolerance=8)
    assert_detections(Detector("run").detect(image, tile=0), large, tolerance=8)


@settings(max_examples=30)
@given(st.integers(0, 2**32))
def test_tiles_find_each_object_once_and_whole(seed):
    random = np.random.default_rng(seed)
    image, objects = np.zeros((*random.integers(420, 800, 2), 3), np.uint8), []
    for image_size in (400, 200, 200, *[60] * 10, *[14] * 30):
        width, height = random.integers(max(6, image_size // 4), image_size, 2)
        x, y = random.integers(0, (image.shape[1] - width, image.shape[0] - height))
        if not image[max(0, y - 8) : y + height + 8, max(0, x - 8) : x + width + 8].any():
            image[y : y + height, x : x + width, 0] = 255
            objects.append(("car", (x, y, x + width, y + height)))
    assert_detections(Detector(BlobRuntime(), "car").detect(image, tile=256), objects, tolerance=4)


def test_scan_walks_images_and_video(blob_runtime, tmp_path):
    draw_rectangles((512, 300), OBJECTS).save(tmp_path / "a.png")
    write_video(tmp_path / "b.avi", 12)
    actual = [
        (f.file.name, f.number, len(detections))
        for f, detections in Detector("run").scan(tmp_path, fps=2)
    ]
    assert actual == [("a.png", None, 2), ("b.avi", 0, 1), ("b.avi", 5, 1), ("b.avi", 10, 1)]


def test_a_directory_gives_annotated_copies_and_json_despite_a_bad_file(
    blob_runtime, run_command, tmp_path
):
    image = draw_rectangles((512, 300), OBJECTS)
    (tmp_path / "x").mkdir()
    for name in ("2.png", "10.png", "10.tif", "x/2.PNG", "._2.png"):
        image.save(tmp_path / name)
    (tmp_path / "3.jpg").write_text("no image")

    for out in ("detections", "detections-2"):  # the second run skips the first's copies
        output = run_command("detect", "run", ".", "--prompts", "car,boat", "--json", status=1)
        assert "3.jpg does not decode" in output.err and "Found car 4 in 4 images" in output.err
        records = json.loads(output.out)
        assert records == json.loads((tmp_path / out / "detections.json").read_text())
        assert [record["path"] for record in records] == ["2.png", "10.png", "10.tif", "x/2.PNG"]
    car = {"label": "car", "score": 0.9, "bbox": [40, 24, 120, 64]}
    metadata = {"path": "2.png", "frame": None, "width": 512, "height": 300}
    assert records[0] == metadata | {"detections": [car]}
    assert (tmp_path / out / "10.tif.jpg").is_file()
    changed = (np.asarray(Image.open(tmp_path / out / "x/2.PNG")) != image).any(axis=2)
    assert changed[63, 40:120].all() and not changed[100:].any()


@pytest.mark.parametrize(("options", "frames"), [((), range(12)), (("--fps", 2), (0, 5, 10))])
def test_an_annotated_video_keeps_its_timing(blob_runtime, run_command, tmp_path, options, frames):
    write_video(tmp_path / "a.avi", 12, size=(321, 181))
    records = json.loads(run_command("detect", "run", "a.avi", "--json", *options).out)
    assert [record["frame"] for record in records] == list(frames)
    lefts = [record["detections"][0]["bbox"][0] for record in records]
    assert lefts == pytest.approx([8 * number for number in frames], abs=1.5)
    with av.open(tmp_path / "detections/a.avi.mp4") as video:
        times = [frame.time for frame in video.decode(video=0)]
    assert times == pytest.approx([number / 10 for number in frames])


def test_refusals_write_nothing(run_command, tmp_path):
    draw_rectangles((64, 64), []).save(tmp_path / "a.png")
    (tmp_path / "empty").mkdir()
    for arguments, message in [
        (("run", "b.png"), "b.png does not exist"),
        (("run", "empty"), "contains no image or video"),
        (("run", "a.png", "--out", "."), "not an empty directory"),
        (("run", "a.png", "--tile", 5), "too small"),
        (("run", "a.png", "--out", "s3://bucket/x"), "--out"),
        (("empty", "a.png"), "model.safetensors does not exist"),
        (("a.png", "a.png"), "a.png is damaged"),
        (("a.onnx", "a.png"), "a.onnx cannot be loaded" if find_spec("onnxruntime") else "3.14"),
    ]:
        assert message in run_command("detect", *arguments, status=1).err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "empty"]


@pytest.mark.parametrize("tile", [0, 256])
def test_an_object_gets_one_label_unless_all_are_requested(tile):
    runtime, image = TwoLabelRuntime(), draw_rectangles((512, 300), OBJECTS)
    assert len(Detector(runtime).detect(image, tile=tile)) == 4  # as a format 1 model does
    runtime.card.inference.multi_label = False
    assert_detections(Detector(runtime).detect(image, tile=tile), OBJECTS, tolerance=2)
    assert len(Detector(runtime, multi_label=True).detect(image, tile=tile)) == 4


def test_stored_thresholds_and_tiling_are_the_defaults(blob_runtime):
    image = draw_rectangles((1024, 300), [*OBJECTS, ("boat", (900, 100, 908, 108))])
    blob_runtime.card.inference = InferenceDefaults(
        thresholds={"car": 0.95}, tile_size=256, tile_above=1000
    )
    assert sorted(Detector("run", "Car,person,boat").detect(image).labels) == ["boat", "person"]
    assert sorted(Detector("run").detect(image, threshold=0.5, tile=0).labels) == ["car", "person"]


def test_iou_sets_the_nms_threshold(blob_runtime, run_command, tmp_path):
    """The boxes of the two blobs have an IoU of 0.25."""
    draw_rectangles((256, 256), [("car", (0, 0, 80, 80)), ("boat", (20, 20, 60, 60))]).save("a.png")
    for iou, count in ((0.3, 2), (0.2, 1)):
        output = run_command("detect", "run", "a.png", "--labels", "best", "--iou", iou, "--json")
        assert len(json.loads(output.out)[0]["detections"]) == count


def test_batches_give_the_detections_of_single_images_in_order():
    sizes = [(512, 300)] * 5 + [(300, 512), (900, 300), (512, 300)]
    images = [
        draw_rectangles(size, [("car", (8 * i, 24, 8 * i + 80, 64))])
        for i, size in enumerate(sizes)
    ]
    detector = Detector(runtime := BlobRuntime())
    results = list(detector.detect_many(enumerate(images), tile=600))
    assert runtime.batch_sizes[0] == 5
    expected = [(i, detector.detect(image, tile=600).records()) for i, image in enumerate(images)]
    assert [(key, detections.records()) for key, detections in results] == expected


def test_scan_yields_the_frames_before_a_bad_file(blob_runtime, tmp_path):
    draw_rectangles((512, 300), OBJECTS).save(tmp_path / "a.png")
    (tmp_path / "b.png").write_text("no image")
    results = Detector("run").scan(tmp_path)
    assert len(next(results)[1]) == 2
    with pytest.raises(BadFileError, match=r"b\.png"):
        next(results)


def test_other_tools_read_the_coco_and_yolo_results(blob_runtime, run_command, tmp_path):
    from pycocotools.coco import COCO

    (tmp_path / "in/x").mkdir(parents=True)
    for name, objects in (("a.png", OBJECTS), ("a.tif", OBJECTS[:1]), ("x/empty.png", [])):
        draw_rectangles((512, 320), objects).save(tmp_path / "in" / name)
    write_video(tmp_path / "in/b.avi", 2)
    for name in ("coco", "yolo"):
        run_command("detect", "run", "in", "--format", name, "--out", name)

    coco = COCO(tmp_path / "coco/coco.json")
    images = [(image["file_name"], image.get("frame")) for image in coco.imgs.values()]
    assert images == [
        ("a.png", None),
        ("a.tif", None),
        ("b.avi", 0),
        ("b.avi", 1),
        ("x/empty.png", None),
    ]
    boxes = [
        (coco.cats[a["category_id"]]["name"], a["bbox"], a["score"]) for a in coco.imgToAnns[1]
    ]
    assert boxes == [("car", [40, 24, 80, 40], 0.9), ("person", [400, 200, 32, 80], 0.9)]

    labels = tmp_path / "yolo/labels"
    names = sorted(path.relative_to(labels).as_posix() for path in labels.rglob("*.txt"))
    assert names == ["a.tif.txt", "a.txt", "b_000000.txt", "b_000001.txt", "x/empty.txt"]
    assert (tmp_path / "yolo/classes.txt").read_text() == "car\nperson\nboat\n"
    expected = [
        [0, 80 / 512, 44 / 320, 80 / 512, 40 / 320, 0.9],
        [1, 416 / 512, 0.75, 1 / 16, 0.25, 0.9],
    ]
    np.testing.assert_allclose(np.loadtxt(labels / "a.txt"), expected)
