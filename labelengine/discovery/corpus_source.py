"""Drafts the manifest that reads a corpus as a source."""

from labelengine.corpus.index import INDEX_FILE, read_index
from labelengine.discovery.directory import DirectoryListing
from labelengine.discovery.draft import ManifestDraft
from labelengine.discovery.patterns import escape_pattern


def match_corpus(listing: DirectoryListing, name: str) -> ManifestDraft | None:
    shard_files = {file for file in listing.other_files if file.startswith("uavde/")}
    if INDEX_FILE not in listing.other_files or not shard_files:
        return None
    index = read_index(listing.root)
    sources = index.sources
    values = {
        "name": name,
        "kind": "fod",
        "license": "; ".join(dict.fromkeys(source.license or "unknown" for source in sources)),
        "citation": " ".join(dict.fromkeys(s.citation for s in sources if s.citation)),
        "commercial": _combine_permissions([source.commercial for source in sources]),
        "redistribution": _combine_permissions([source.redistribution for source in sources]),
        # An interrupted build leaves shards that the index does not list.
        "exclude": sorted(map(escape_pattern, shard_files - {s.path for s in index.shards})),
        "labels": {"format": "corpus", "path": "uavde/{split}/*.parquet"},
        "dedup": False,
        "tiles": False,
    }
    draft = ManifestDraft(
        listing.root, {k: v for k, v in values.items() if v not in (None, "", [])}
    )
    draft.notes.append("This is a corpus. Its rows keep their splits, labels and provenance.")
    draft.comments["dedup"] = draft.comments["tiles"] = "already done"
    return draft


def _combine_permissions(permissions: list[bool | None]) -> bool | None:
    """False if any source forbids it, and None if any does not say."""
    return False if False in permissions else None if None in permissions else True
