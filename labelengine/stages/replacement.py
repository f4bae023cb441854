"""Refuses a build in which other images take over the name of a source or hold-out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from labelengine.corpus.image_hashes import ImageHashes
from labelengine.corrections import get_correction_key
from labelengine.corrections.reviews import Edit, Round
from labelengine.errors import LabelEngineError
from labelengine.execution.jobs import JobGroup
from labelengine.stages.base import BaseStage
from labelengine.stages.batches import SampleMetadata, iter_metadata, split_image_id
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState
from labelengine.storage import Location, compute_digest, hash_file

_MAX_SAME_IMAGE_BITS = 40  # of 256, between an image and a re-encoded or retouched version


class ReplacementCheckStage(BaseStage):
    name = "read"

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        """Runs in the planner, since it needs only the metadata."""
        for source in state.sources:
            if source.published and _is_reread(source, state):
                _check_source(source, source.published.image_hashes, state)
            _warn_of_unused_corrections(source, state)
        for holdout in state.holdouts:
            if holdout.published and _is_reread(holdout, state):
                samples = iter_metadata(state.store, holdout.published.record.batches)
                _check_source(holdout, {s.id: get_image_hashes(s) for s in samples}, state)
        return iter(())


def get_image_hashes(sample: SampleMetadata) -> ImageHashes:
    return ImageHashes(sample.image.sha256, sample.phash, sample.boxes_digest, sample.labelled)


def hash_round(correction_key: str, item: Round) -> str:
    content = item if isinstance(item, Edit) else [(r.window, r.boxes) for r in item]
    return compute_digest(correction_key, content)


def _is_reread(source: SourceState, state: BuildState) -> bool:
    return source.is_named and all(map(state.store.contains, source.record.batches))


def _check_source(
    source: SourceState, previous: Mapping[str, ImageHashes], state: BuildState
) -> None:
    samples = {sample.id: sample for sample in source.samples}
    record = source.record
    known = record.absent_images | dict(previous)
    corrected = {key: known[key] for key in sorted(known) if source.is_corrected(key)}
    record.absent_images = {key: corrected[key] for key in corrected if key not in samples}
    overwritten_ids = [
        key for key in corrected if key in samples and not _is_similar(corrected[key], samples[key])
    ]
    if source.is_replaced:
        for key in map(get_correction_key, overwritten_ids):
            # A recipe may still list their file, which must not correct the new image.
            digests = [hash_round(key, item) for item in record.corrections.pop(key).rounds]
            record.discarded_rounds = record.discarded_rounds + digests
        return
    lost_ids = _find_lost_images(source, previous, samples)
    if len(lost_ids) > len(previous) / 2:
        cause = f"lacks {len(lost_ids):,} of its {len(previous):,} images, such as {lost_ids[0]}"
    elif overwritten_ids:
        cause = f"holds another image in place of the corrected {overwritten_ids[0]}"
    else:
        if lost_ids:
            state.notes.append(
                f"{source.name}: {len(lost_ids):,} of {len(previous):,} images, such as "
                f"{lost_ids[0]}, were deleted from or overwritten in {source.record.root}."
            )
        return
    raise LabelEngineError(
        f"The corpus already has '{source.name}', and {source.record.root} {cause}. The corpus "
        "was not changed. To keep both, add the new files under another name (`labelengine add "
        f"{source.record.root} --name NAME`). To discard the old images, use "
        f"`--replace {source.name}`."
    )


def _find_lost_images(
    source: SourceState, previous: Mapping[str, ImageHashes], samples: Mapping[str, SampleMetadata]
) -> list[str]:
    """Returns the ids in `previous` whose file the source no longer contains under any name."""
    assert source.published is not None
    digests = {sample.image.sha256 for sample in samples.values()}
    phashes = {sample.phash for sample in samples.values()}
    read_paths = {split_image_id(image_id)[0] for image_id in samples}
    is_same_root = source.published.record.root in ("", source.record.root)

    def is_present(image_id: str) -> bool:
        hashes = previous[image_id]
        if hashes.sha256 in digests or hashes.phash in phashes:
            return True
        return (
            hashes.origin != "file"
            and image_id in samples
            and _is_similar(hashes, samples[image_id])
        )

    ids_by_path = defaultdict(list)
    for image_id in previous:
        ids_by_path[split_image_id(image_id)[0]].append(image_id)
    lost_ids = []
    for path, image_ids in ids_by_path.items():
        if any(map(is_present, image_ids)):
            continue
        if path in read_paths:
            # Another `video.fps` can sample a video at entirely different frames.
            is_lost = any(image_id in samples for image_id in image_ids)
        else:
            # An unchanged file was excluded by the manifest, or has a recorded drop.
            file = source.context.root / path
            is_lost = not (
                is_same_root and _is_unchanged(file, image_ids[0], previous[image_ids[0]])
            )
        lost_ids += image_ids * is_lost
    return lost_ids


def _is_unchanged(file: Location, image_id: str, hashes: ImageHashes) -> bool:
    has_file_hash = hashes.origin == "file" and split_image_id(image_id)[1] is None
    return file.is_file() and (not has_file_hash or hash_file(file) == hashes.sha256)


def _is_similar(hashes: ImageHashes, sample: SampleMetadata) -> bool:
    if hashes.origin == "tiles" or hashes.sha256 == sample.image.sha256:
        return True  # the hash of a composite without its empty tiles is no evidence
    distance = (int.from_bytes(hashes.phash) ^ int.from_bytes(sample.phash)).bit_count()
    return distance <= _MAX_SAME_IMAGE_BITS


def _warn_of_unused_corrections(source: SourceState, state: BuildState) -> None:
    corrections = source.record.corrections
    if not corrections or state.dry_run:
        return
    keys = {get_correction_key(sample.id) for sample in source.samples}
    if names := [correction.name for key, correction in corrections.items() if key not in keys]:
        source.warnings.append(
            f"{len(names)} corrected images, such as {names[0]}, are not in this source."
        )
