"""Reads one entry into samples: decodes its pixels once, and normalises its labels."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import suppress

from PIL import Image

from labelengine.core.drop_reasons import (
    IMAGE_SMALLER_THAN_BORDER,
    LABELS_WITHOUT_IMAGE,
    MASK_SIZE_MISMATCH,
)
from labelengine.core.records import Drop, ImageReference, Sample, make_sample_id
from labelengine.errors import BadFileError
from labelengine.formats.base import Annotation, TableFormat
from labelengine.formats.files import read_bytes
from labelengine.formats.registry import get_format
from labelengine.imaging.decoding import (
    decode_thumbnail,
    encode_jpeg,
    get_oriented_size,
    is_copyable,
    open_image,
)
from labelengine.imaging.flight_metadata import Telemetry, read_flight_metadata
from labelengine.imaging.lazy_images import RasterImage
from labelengine.imaging.perceptual_hash import HASH_IMAGE_SIZE, compute_perceptual_hash
from labelengine.manifest import Manifest
from labelengine.sources.context import StageContext
from labelengine.sources.entries import Entry
from labelengine.sources.labels import read_labels
from labelengine.sources.normalization import normalize_annotation
from labelengine.storage import write_atomically

FRAME_QUALITY = 95
MAX_TELEMETRY_BYTES = 256 * 2**20
_ASPECT_RATIO_TOLERANCE = 0.01


def read_entry(
    manifest: Manifest,
    entry: Entry,
    sha256: str,
    context: StageContext,
    extra_frames: Collection[int] = (),
) -> tuple[list[Sample], list[Drop]]:
    """`sha256` is the hash of `entry.path`. An invalid file gives a drop, not an exception.

    Of a video, the frame numbers in `extra_frames` are read in addition to those of `video.fps`.
    """
    samples: list[Sample] = []
    drops: list[Drop] = []
    for item in [entry] if entry.is_video else entry.members or [entry]:
        try:
            if item.is_video:
                # `extend` keeps the frames that were decoded before an error.
                samples.extend(_read_video(manifest, item, context, extra_frames, drops))
            else:
                samples.append(_read_image(manifest, item, sha256, context, drops))
        except BadFileError as error:
            # The detail is stored in the corpus, which must not reveal local paths.
            detail = error.detail.replace(f"{context.root}/", "").replace(f"{manifest.root}/", "")
            image_id = make_sample_id(manifest.name, item.path)
            drops.append(Drop(manifest.name, image_id, None, "read", error.reason, detail))
    return samples, drops


def _read_image(
    manifest: Manifest, entry: Entry, sha256: str, context: StageContext, drops: list[Drop]
) -> Sample:
    """Appends the dropped boxes to `drops`."""
    annotation = read_labels(manifest, entry)
    file, content = entry.path, None
    if entry.container:
        table_format = get_format(manifest.labels[entry.label_set].format)
        assert isinstance(table_format, TableFormat) and table_format.read_image
        content = table_format.read_image(context.root / entry.container, entry.index)
        file, sha256 = _store_extracted_image(content, context)
    is_extracted = content is not None
    with open_image(context.root / file if content is None else content) as image:
        use_exif = _should_apply_exif(manifest, annotation, image)
        size = get_oriented_size(image, use_exif)
        copyable = not manifest.border and is_copyable(image)
        version = image.raster.decoder_version if isinstance(image, RasterImage) else 0
        reference = ImageReference(
            file, sha256, is_extracted, use_exif, manifest.border, copyable, version
        )
        flight = read_flight_metadata(image, context.settings.metadata.keep_location)
        sample = _make_sample(manifest, entry, reference, image, size)
        sample.flight = flight
    if annotation is None and manifest.unlabelled == "empty":
        annotation = Annotation()
    if annotation is not None:
        drops += _apply_annotation(manifest, entry, annotation, sample, size)
    return sample


def _apply_annotation(
    manifest: Manifest, entry: Entry, annotation: Annotation, sample: Sample, size: tuple[int, int]
) -> list[Drop]:
    if annotation.scaled and annotation.size not in (None, (1, 1)):
        _check_aspect_ratio(entry, annotation, size)
    normalized = normalize_annotation(manifest, annotation, sample.id, size, entry)
    sample.objects, sample.complete_for, drops = normalized
    sample.labelled, sample.find_objects = True, manifest.find_objects
    return drops


def _store_extracted_image(content: bytes, context: StageContext) -> tuple[str, str]:
    """Returns the path under the work directory, and the SHA-256. Decoders ignore the suffix."""
    sha256 = hashlib.sha256(content).hexdigest()
    file = f"frames/{sha256[:2]}/{sha256}.jpg"
    write_atomically(context.work_dir / file, content)
    return file, sha256


def _read_video(
    manifest: Manifest,
    entry: Entry,
    context: StageContext,
    extra_frames: Collection[int],
    drops: list[Drop],
) -> Iterator[Sample]:
    """Reads every labelled frame. Of a labelled video, others only with `unlabelled: cod`."""
    from labelengine.imaging.video import decode_frames

    telemetry = _read_telemetry(entry, context)
    pending = {member.index: member for member in entry.members}
    fps = None if pending and manifest.unlabelled != "cod" else context.settings.video.fps
    for frame in decode_frames(context.root / entry.path, fps, {*extra_frames, *pending}):
        content = encode_jpeg(frame.image, FRAME_QUALITY)
        file, sha256 = _store_extracted_image(content, context)
        reference = ImageReference(
            file, sha256, extracted=True, border=manifest.border, is_copyable=not manifest.border
        )
        with open_image(content) as image:
            sample = _make_sample(manifest, entry, reference, image, image.size)
        sample.id = make_sample_id(manifest.name, entry.path, frame.number)
        sample.frame, sample.flight = frame.number, telemetry.get_metadata(frame.seconds)
        member = pending.pop(frame.number, None)
        if member and (annotation := read_labels(manifest, member)):
            drops += _apply_annotation(manifest, member, annotation, sample, frame.image.size)
        yield sample
    for member in pending.values():
        image_id = make_sample_id(manifest.name, member.path)
        detail = "The video has no such frame."
        drops.append(Drop(manifest.name, image_id, None, "read", LABELS_WITHOUT_IMAGE, detail))


def _read_telemetry(entry: Entry, context: StageContext) -> Telemetry:
    """An unreadable SRT file leaves the columns null, and does not drop its video."""
    text = ""
    if entry.telemetry_file:
        with suppress(BadFileError):
            content = read_bytes(context.root / entry.telemetry_file, MAX_TELEMETRY_BYTES)
            text = content.decode(errors="replace")
    return Telemetry(text, context.settings.metadata.keep_location)


def _make_sample(
    manifest: Manifest,
    entry: Entry,
    reference: ImageReference,
    image: Image.Image,
    size: tuple[int, int],
) -> Sample:
    """A sample without labels."""
    border = reference.border
    width, height = size[0] - 2 * border, size[1] - 2 * border
    if min(width, height) < 1:
        detail = f"{entry.path} is {size[0]}x{size[1]}, and `border` is {border}. Lower `border`."
        raise BadFileError(IMAGE_SMALLER_THAN_BORDER, detail)
    thumbnail = decode_thumbnail(image, HASH_IMAGE_SIZE, use_exif=reference.use_exif, border=border)
    return Sample(
        id=make_sample_id(manifest.name, entry.path),
        source=manifest.name,
        path=entry.path,
        image=reference,
        width=width,
        height=height,
        phash=compute_perceptual_hash(thumbnail),
        source_split=entry.source_split,
        sequence=entry.sequence,
        frame=entry.frame,
        labelled=False,
        find_objects=True,
    )


def _should_apply_exif(
    manifest: Manifest, annotation: Annotation | None, image: Image.Image
) -> bool:
    """Labels that declare the size before a 90° EXIF rotation refer to the unrotated pixels."""
    if manifest.use_exif is not None:
        return manifest.use_exif
    declared_size = annotation and annotation.size
    return not (declared_size == image.size and declared_size != get_oriented_size(image))


def _check_aspect_ratio(entry: Entry, annotation: Annotation, size: tuple[int, int]) -> None:
    """A mask may be resized, but one with another aspect ratio belongs to another image."""
    width, height = annotation.size or size
    if abs(width * size[1] / (height * size[0]) - 1) > _ASPECT_RATIO_TOLERANCE:
        raise BadFileError(
            MASK_SIZE_MISMATCH,
            f"{', '.join(entry.label_files)} is {width:g}x{height:g}, and {entry.path} is "
            f"{size[0]}x{size[1]}. Export them at the same size.",
        )
