"""`corpus.json`: the contents of a corpus and the settings that built it."""

from collections import Counter
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from labelengine.core.records import Kind, Split
from labelengine.core.versions import decode_versioned
from labelengine.corpus.label_quality import LabelQuality
from labelengine.errors import LabelEngineError
from labelengine.storage import Location

FORMAT_VERSION = 2
INDEX_FILE = "corpus.json"
INDEX_BACKUP_FILE = "build/corpus.json"

Dataset = Literal["uavde", "uavcap"]


class Shard(Struct, frozen=True):
    path: str  # relative to the corpus
    dataset: Dataset | Literal["dropped"]
    source: str
    split: Split | None  # None for `dropped`
    sha256: str
    rows: int
    bytes: int
    footer_sha256: str | None = None  # None in format 1, whose shards have no page checksums


class Attachment(Struct, frozen=True):
    """A content-addressed file that later builds need."""

    path: str  # relative to the corpus
    sha256: str
    bytes: int


class Counts(Struct):
    images_read: int = 0
    images_kept: int = 0  # source images with at least one row
    rows: int = 0  # full images and tiles
    objects_read: int = 0  # boxes from the source, including ignored ones
    objects: int = 0  # in the rows and not ignored; an object in two tiles counts twice
    ignored: int = 0
    captions: int = 0
    model_captions: int = 0  # written by the model and accepted by validation
    images_dropped: dict[str, int] = {}  # by reason
    objects_dropped: dict[str, int] = {}
    labels: dict[str, int] = {}

    def __add__(self, other: "Counts") -> "Counts":
        sums: list[Any] = [
            dict((Counter(left) + Counter(right)).most_common())
            if isinstance(left, dict)
            else left + right
            for left, right in zip(astuple(self), astuple(other), strict=True)
        ]
        return Counts(*sums)


class SourceEntry(Struct):
    name: str
    kind: Kind
    license: str | None
    commercial: bool | None  # None if the terms do not say
    redistribution: bool | None
    citation: str | None
    homepage: str | None
    paper: dict[str, int]  # images, instances and categories in the paper's Table 1, if listed
    counts: Counts
    warnings: list[str] = []
    class_ids: dict[int, str] = {}  # the source's numeric class ids and their final labels
    label_quality: list[LabelQuality] = []  # of its model labels

    @property
    def named_warnings(self) -> list[str]:
        return [f"{self.name}: {text}" for text in self.warnings]


class CorpusIndex(Struct, kw_only=True):
    """Format 1 decodes into the same record: every field added since has a default."""

    format_version: int = FORMAT_VERSION
    fingerprint: str = ""  # a hash of all inputs; a build with the same one is up to date
    settings: dict[str, Any] = {}
    models: dict[str, dict[str, str]] = {}  # role to `id` and `revision`, for the models used
    sources: list[SourceEntry] = []
    missing_sources: list[str] = []
    holdouts: list[str] = []
    unchecked_holdouts: list[str] = []  # requested but missing: rows may be copies of their images
    counts: Counts = msgspec.field(default_factory=Counts)
    shards: list[Shard] = []
    attachments: dict[str, Attachment] = {}
    vocabulary_sha256: str | None = None

    @property
    def files(self) -> list[Shard | Attachment]:
        return [*self.shards, *dict.fromkeys(self.attachments.values())]

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def read_index(corpus: Location) -> CorpusIndex:
    path = corpus / INDEX_FILE
    try:
        return decode_versioned(path.read_bytes(), CorpusIndex, FORMAT_VERSION, path)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise LabelEngineError(
            f"{corpus} is not a corpus: it has no {INDEX_FILE}. Create one with "
            "`labelengine build`."
        ) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        hint = "Restore it, or delete it and build again with every source and hold-out"
        if (backup := corpus / INDEX_BACKUP_FILE).is_file():
            hint = f"Replace it with its backup, {backup}"
        raise LabelEngineError(f"{path} is damaged ({error}). {hint}.") from error
