"""Finds the frames of a sequence whose pixels and objects are all in an earlier, kept frame."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from labelengine.core.records import Sample
from labelengine.deduplication.embeddings import Embedding, embed_thumbnails
from labelengine.deduplication.feature_cache import HashedImage
from labelengine.deduplication.motion import (
    THUMBNAIL_SIZE,
    FramePair,
    Pixels,
    Thumbnail,
    is_abrupt_change,
)
from labelengine.deduplication.tracking import Tracks
from labelengine.errors import BadFileError
from labelengine.sources.context import StageContext

VERSION = 2

# In frame numbers. Labelled frames further apart than this were selected, not recorded in a row.
_MAX_DENSE_STEP = 3
# Motion within fewer frames than this does not justify labelling another frame.
_MIN_INTERVAL = 10
# A labelled sequence with fewer frames, or fewer continuous ones, is a user's selection.
_MIN_DENSE_LENGTH, _MIN_CONTINUOUS_FRACTION = 20, 0.6
# From the kept frame, in box lengths.
_MAX_DISPLACEMENT, _MAX_SHORT_SEQUENCE_DISPLACEMENT = 1.0, 0.05
_BATCH_SIZE = 16


@dataclass
class _Frame:
    sample: Sample
    number: int
    thumbnail: Thumbnail
    tracks: Tracks
    is_continuous: bool = False  # with the previous frame; if not, this frame is kept
    residual: Pixels | None = None
    embedding: Embedding | None = None


def find_redundant_frames(samples: Sequence[Sample], context: StageContext) -> dict[str, str]:
    """Maps each redundant frame of a sequence to the id of the frame that is kept instead."""
    redundant: dict[str, str] = {}
    is_continuous: dict[str, bool] = {}  # of the labelled frames
    kept: _Frame | None = None
    is_short = len(samples) < _MIN_DENSE_LENGTH
    max_displacement = _MAX_SHORT_SEQUENCE_DISPLACEMENT if is_short else _MAX_DISPLACEMENT
    for batch in itertools.batched(_load_frames(samples, context), _BATCH_SIZE, strict=False):
        for index, frame in enumerate(batch):
            if kept is not None and frame.sample.labelled:
                is_continuous[frame.sample.id] = frame.is_continuous
            if (
                kept is not None
                and _has_same_content(frame, kept, max_displacement)
                and _compute_similarity(kept, batch[index:], context)
                >= context.settings.dedup.threshold
            ):
                redundant[frame.sample.id] = kept.sample.id
            else:
                kept = frame
    if sum(is_continuous.values()) < _MIN_CONTINUOUS_FRACTION * len(is_continuous):
        return {key: value for key, value in redundant.items() if key not in is_continuous}
    return redundant


def find_same_frames(
    pairs: Iterable[tuple[HashedImage, HashedImage]], context: StageContext
) -> dict[str, str]:
    """Maps id to id for the pairs without local change, which a perceptual hash cannot detect."""
    matches = {}
    for first, second in pairs:
        thumbnail = _load_thumbnail(first, context)
        other = _load_thumbnail(second, context, first.width / first.height)
        if thumbnail and other and not FramePair(thumbnail, other).has_local_change():
            matches[first.id] = second.id
    return matches


def _has_same_content(frame: _Frame, kept: _Frame, max_displacement: float) -> bool:
    if not (frame.is_continuous and frame.tracks.is_covered_by(kept.tracks, max_displacement)):
        return False
    if not frame.sample.find_objects or abs(frame.number - kept.number) < _MIN_INTERVAL:
        return True
    return not FramePair(kept.thumbnail, frame.thumbnail).has_local_change()


def _compute_similarity(kept: _Frame, upcoming: Sequence[_Frame], context: StageContext) -> float:
    """Returns the cosine of `upcoming[0]` to `kept`. Later frames are embedded in its batch."""
    if kept.embedding is None or upcoming[0].embedding is None:
        frames = [kept, *itertools.takewhile(lambda frame: frame.is_continuous, upcoming)]
        pending = [frame for frame in frames if frame.embedding is None]
        thumbnails = {frame.sample.image.key: frame.thumbnail for frame in pending}
        embeddings = embed_thumbnails(thumbnails, context)
        for frame in pending:
            frame.embedding = embeddings[frame.sample.image.key]
    assert kept.embedding is not None and upcoming[0].embedding is not None
    return float(kept.embedding @ upcoming[0].embedding)


def _load_frames(samples: Iterable[Sample], context: StageContext) -> Iterator[_Frame]:
    """Skips frames that do not decode: they stay, and the write stage records them."""
    previous, track_ids = None, itertools.count()
    with ThreadPoolExecutor(4) as decoders:
        for batch in itertools.batched(enumerate(samples), _BATCH_SIZE, strict=False):
            thumbnails = decoders.map(lambda item: _load_thumbnail(item[1], context), batch)
            for (index, sample), thumbnail in zip(batch, thumbnails, strict=True):
                if thumbnail is not None:
                    number = index if sample.frame is None else sample.frame
                    tracks = Tracks.from_objects(sample.objects, sample.width, track_ids)
                    frame = _Frame(sample, number, thumbnail, tracks)
                    frame.is_continuous = previous is not None and _link_frames(previous, frame)
                    yield (previous := frame)


def _link_frames(previous: _Frame, frame: _Frame) -> bool:
    """Sets `frame.residual` and continues its tracks. Returns whether nothing in it is new."""
    earlier, later, step = previous.sample, frame.sample, abs(frame.number - previous.number)
    if (earlier.width, earlier.height) != (later.width, later.height):
        return False
    if later.labelled and not (earlier.labelled and 0 < step <= _MAX_DENSE_STEP):
        return False
    if step >= _MIN_INTERVAL:
        return True  # `_has_same_content` compares it with the kept frame, which is stricter
    pair = FramePair(previous.thumbnail, frame.thumbnail)
    frame.residual = pair.compute_flow_residual()
    is_linked = not later.objects or frame.tracks.link_tracks(
        previous.tracks, pair.estimate_camera_motion(later.width)
    )
    return is_linked and not is_abrupt_change(frame.residual, previous.residual)


def _load_thumbnail(
    sample: HashedImage, context: StageContext, aspect_ratio: float | None = None
) -> Thumbnail | None:
    context.check_unchanged(sample.image)
    try:
        image = context.load_image(sample.image, THUMBNAIL_SIZE)
    except BadFileError:
        return None
    return Thumbnail.from_image(image, aspect_ratio or sample.width / sample.height)
