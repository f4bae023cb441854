"""Builds a corpus from a manifest, recipe or dataset directory, and exports it as COCO.

python examples/build_and_export.py TARGET CORPUS EXPORT
"""

import sys

import flows
from labelengine import Corpus
from labelengine.export import export

target, corpus, out = sys.argv[1:]
result = flows.build(target, corpus, settings={"captions.count": 0})
print(export(Corpus(result.path), "coco", out))
