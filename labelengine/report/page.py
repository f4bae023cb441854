"""Assembles the page. Everything from the corpus enters it as JSON, never as markup."""

import base64
import hashlib
import re
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from labelengine.corpus.index import CorpusIndex, SourceEntry, read_index
from labelengine.corpus.label_quality import describe_label_quality
from labelengine.corpus.publish import REPORT_FILE
from labelengine.report.drops import DropSummary
from labelengine.report.figures import (
    SampleLoader,
    SourceImageLoader,
    build_duplicate_figure,
    build_row_figures,
    encode_script_json,
    fit_figures,
)
from labelengine.report.sampling import scale_sample_count
from labelengine.report.statistics import BIN_EDGES, Statistics
from labelengine.storage import Location, write_atomically

MAX_BYTES = 19_000_000
ASSETS_DIRECTORY = Path(__file__).with_name("assets")

# In import order. They are concatenated, so their top-level names must be distinct.
_MODULES = ("dom", "boxes", "viewport", "state", "charts", "overview", "viewer", "figures", "main")
_MAX_WARNINGS = 50


def write_report(
    corpus: Location, load_image: SourceImageLoader, load_sample: SampleLoader = lambda _: None
) -> Location:
    """`load_image` and `load_sample` provide the dropped images, which the corpus lacks."""
    index = read_index(corpus)
    box_shards, caption_shards, drop_shards = (
        [shard for shard in index.shards if shard.dataset == name]
        for name in ("uavde", "uavcap", "dropped")
    )
    statistics, drops = Statistics(corpus, box_shards), DropSummary(corpus, drop_shards)
    sections = build_row_figures(corpus, statistics, box_shards, caption_shards)
    sections["duplicates"] = [
        build_duplicate_figure(group, load_image, load_sample)
        for group in drops.sample_duplicates(scale_sample_count(index.counts.images_read, 3, 24))
    ]

    overview = encode_script_json(_build_overview(corpus, index, statistics, drops))
    head, middle, tail = _load_template()
    remaining_bytes = MAX_BYTES - sum(map(len, (head, overview, middle, tail)))
    figures = encode_script_json(fit_figures(sections, remaining_bytes))
    write_atomically(corpus / REPORT_FILE, b"".join([head, overview, middle, figures, tail]))
    return corpus / REPORT_FILE


def _build_overview(
    corpus: Location, index: CorpusIndex, statistics: Statistics, drops: DropSummary
) -> dict[str, Any]:
    sources = [
        _serialize_source(entry)
        | statistics.summarize_source(entry.name)
        | {"examples": drops.examples[entry.name]}
        for entry in index.sources
    ]
    return {
        "name": corpus.resolve().name,
        "sources": sources,
        "binEdges": BIN_EDGES,
        "bytes": sum(shard.bytes for shard in index.shards),
        "models": index.models,
        "settings": index.settings,
        "missing": index.missing_sources,
        "holdouts": index.holdouts,
        "uncheckedHoldouts": index.unchecked_holdouts,
    }


def _serialize_source(entry: SourceEntry) -> dict[str, Any]:
    counts = asdict(entry.counts) | {"labels": None}
    warnings = entry.warnings[:_MAX_WARNINGS]
    if omitted_count := len(entry.warnings) - len(warnings):
        warnings.append(f"corpus.json has {omitted_count:,} more warnings.")
    quality = describe_label_quality(entry.label_quality)
    return asdict(entry) | {"counts": counts, "warnings": warnings, "label_quality": quality}


def _load_template() -> list[bytes]:
    """The page, split at its two data blocks."""

    def read_asset(name: str) -> str:
        return (ASSETS_DIRECTORY / name).read_text("utf-8")

    script = "".join(read_asset(f"{name}.js") for name in _MODULES)
    script = re.sub(r"(?m)^import [^;]*;\n", "", script)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    style = read_asset("base.css") + read_asset("page.css")
    page = read_asset("page.html").replace("@STYLE@", style).replace("@DIGEST@", digest)
    return page.replace("@SCRIPT@", script).encode().split(b"@DATA@")
