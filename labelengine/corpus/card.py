"""The dataset card, whose header also tells `datasets.load_dataset` which shards to read."""

import re

import yaml

from labelengine.corpus.index import CorpusIndex, SourceEntry
from labelengine.corpus.label_quality import describe_label_quality
from labelengine.storage import Location

_PERMISSIONS = {True: "yes", False: "no", None: "not stated"}
_ROLE_TITLES = {
    "embedder": "Redundant frames",
    "proposer": "Model-made boxes",
    "detector": "Model-made boxes and names",
    "namer": "Model-made names",
    "captioner": "Captions",
}


def render_card(index: CorpusIndex) -> str:
    counts = index.counts
    parts = [
        f"---\n{yaml.safe_dump(_make_header(index), sort_keys=False)}---",
        "# UAVDE and UAVCAP",
        f"Aerial images for open-vocabulary detection, built by UAV-Label Engine from "
        f"{describe_source_count(index)}. `uavde` has {counts.rows:,} images and tiles with "
        f"{counts.objects:,} boxes of {len(counts.labels):,} classes. `uavcap` has "
        f"{counts.captions:,} of them with a caption whose phrases are linked to the boxes.",
        *(f"**{_escape_markdown(warning)}**" for warning in get_corpus_warnings(index)),
        '```python\nimport datasets\n\ndatasets.load_dataset("PATH/TO/CORPUS", "uavde")\n```',
        "A `bbox` is `x0, y0, x1, y1` in pixels, with the far edge exclusive. A box with `ignore` "
        "is neither an object nor background. `complete_for` lists the labels of which every "
        "instance in the image has a box. `dropped/` says what was read and left out, and why.",
        "## Who made the labels",
        "`box_by` and `label_by` say for each box whether it is the source's own, a correction or "
        "model-labelled. Model-made labels and captions contain errors.",
        "\n".join(
            f"- {_ROLE_TITLES.get(role, role)}: {_escape_markdown(model['id'])}, "
            f"revision {_escape_markdown(model['revision'][:12])}"
            for role, model in index.models.items()
        ),
        f"Near copies of these hold-outs are left out: {_join_names(index.holdouts)}."
        if index.holdouts
        else "",
        *_describe_model_labels(index.sources),
        "## Sources and their terms",
        describe_redistribution(index.sources),
        "\n".join(
            [
                "| Source | Kind | Rows | Boxes | Licence | Commercial use | Sharing |",
                "|---|---|--:|--:|---|---|---|",
                *map(_format_source_row, index.sources),
            ]
        ),
        "\n".join(
            f"- **{_escape_markdown(source.name)}**: {_escape_markdown(credit)}"
            for source in index.sources
            if (credit := " ".join(filter(None, (source.citation, source.homepage))))
        ),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def read_card_shards(card: Location) -> list[str] | None:
    """The shard paths in the card's header. None if the card or its header is unreadable."""
    try:
        header = yaml.safe_load(card.read_text("utf-8").partition("\n---")[0])
        splits = (split for config in header["configs"] for split in config["data_files"])
        return [path for split in splits for path in split["path"]]
    except (OSError, ValueError, TypeError, KeyError, yaml.YAMLError):
        return None


def describe_source_count(index: CorpusIndex) -> str:
    present = len(index.sources)
    if index.missing_sources:
        return f"{present} of {present + len(index.missing_sources)} sources"
    return f"{present} source{'s' * (present != 1)}"


def get_corpus_warnings(index: CorpusIndex) -> list[str]:
    lines = []
    if index.missing_sources:
        missing = ", ".join(index.missing_sources)
        lines.append(f"This corpus has {describe_source_count(index)}. Missing: {missing}.")
    if index.unchecked_holdouts:
        lines.append(
            f"Unchecked against the hold-outs {', '.join(index.unchecked_holdouts)}: it may hold "
            "their images, so scores on them cannot be trusted."
        )
    return lines


def describe_redistribution(sources: list[SourceEntry]) -> str:
    def list_sources(key: str, permission: bool | None) -> str:
        return _join_names(
            [source.name for source in sources if getattr(source, key) is permission]
        )

    if prohibited := list_sources("redistribution", False):
        sharing = f"**This corpus may not be shared:** the terms of {prohibited} do not allow it."
    elif unstated := list_sources("redistribution", None):
        sharing = (
            f"**This corpus may not be shared without permission:** the terms of {unstated} do not "
            "say that it may."
        )
    else:
        sharing = "**This corpus may be shared**, under the terms of each source below."
    if prohibited := list_sources("commercial", False):
        return f"{sharing} It is not for commercial use, because of {prohibited}."
    if unstated := list_sources("commercial", None):
        return f"{sharing} Commercial use is not granted by {unstated}."
    return f"{sharing} Every source allows commercial use."


def _describe_model_labels(sources: list[SourceEntry]) -> list[str]:
    lines = [
        f"- **{_escape_markdown(source.name)}**: {_escape_markdown(line)}"
        for source in sources
        for line in describe_label_quality(source.label_quality)
    ]
    return ["## Model label quality", "\n".join(lines)] if lines else []


def _make_header(index: CorpusIndex) -> dict[str, object]:
    """Shards are listed by name: given a pattern, `datasets` serves stale rows from its cache."""
    configs = []
    for dataset in ("uavde", "uavcap"):
        paths: dict[str, list[str]] = {"train": [], "val": [], "test": []}
        for shard in index.shards:
            if shard.dataset == dataset and shard.split is not None:
                paths[shard.split].append(shard.path)
        if files := [{"split": split, "path": names} for split, names in paths.items() if names]:
            default = {"default": True} if dataset == "uavde" else {}
            configs.append({"config_name": dataset, **default, "data_files": files})
    return {"license": "other", "task_categories": ["object-detection"], "configs": configs}


def _format_source_row(source: SourceEntry) -> str:
    cells = (
        _escape_markdown(source.name),
        source.kind.upper(),
        f"{source.counts.rows:,}",
        f"{source.counts.objects:,}",
        _escape_markdown(source.license or "not stated"),
        _PERMISSIONS[source.commercial],
        _PERMISSIONS[source.redistribution],
    )
    return f"| {' | '.join(cells)} |"


def _join_names(names: list[str]) -> str:
    return ", ".join(map(_escape_markdown, names))


def _escape_markdown(text: str) -> str:
    """Keeps text from a manifest from being interpreted as Markdown or HTML."""
    return re.sub(r"([\\`*\[\]<>|])", r"\\\1", " ".join(text.split()))
