"""Keeps direct file access out of the packages that read sources and corpora.

mypy rejects passing a `Location` to a function that needs a local path. This test covers calls
that would accept `str(location)`, and libraries that only `storage` and `corpus` may use.
"""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SOURCE_READERS = r"labelengine/(corpus|discovery|formats|imaging|manifest|recipes|sources|stages)/"
# The pattern of a banned name, of the files that it applies to, and of the exceptions.
RULES = [
    (r"(fsspec|s3fs|botocore|boto3|upath)\b", "", r"labelengine/storage/"),
    (
        r"pyarrow\.(dataset|parquet\.(ParquetFile|ParquetDataset|read_\w+))|pandas\.read_parquet",
        "",
        r"labelengine/(corpus/shards|formats/parquet)\.py",  # the latter reads a source's tables
    ),
    (
        r"os\.(scandir|walk|listdir|l?stat|path\.(exists|isfile|isdir|getsize))|glob\.i?glob|open$",
        SOURCE_READERS,
        r"labelengine/sources/(download|unpack|fetch)",  # these write a local source root
    ),
]


def find_violations(path, source):
    tree, imports = ast.parse(source), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            imports |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            head, dot, tail = ast.unparse(node.func).partition(".")
            name = imports.get(head, head) + dot + tail
            for banned, scope, exceptions in RULES:
                is_in_scope = re.match(scope, path) and not re.match(exceptions, path)
                if is_in_scope and re.match(banned, name):
                    yield f"{path}:{node.lineno}: {name}"


def test_sources_and_corpora_are_accessed_through_storage():
    paths = [
        p for name in ("labelengine", "detector", "flows") for p in ROOT.glob(f"{name}/**/*.py")
    ]
    assert len(paths) > 100
    violations = [
        violation
        for path in paths
        for violation in find_violations(path.relative_to(ROOT).as_posix(), path.read_text())
    ]
    assert violations == []


@pytest.mark.parametrize(
    "source",
    [
        "import os\nos.scandir(root)",
        "from os.path import exists\nexists(root)",
        "import pyarrow.parquet as pq\npq.ParquetFile(path)",
        "import fsspec\nfsspec.open(url)",
        "open(path)",
    ],
)
def test_direct_access_is_detected(source):
    assert len(list(find_violations("labelengine/formats/new.py", source))) == 1
