"""Counts a corpus's boxes, and draws some images of its most frequent class.

python examples/explore_corpus.py CORPUS sheet.jpg
"""

import sys

from labelengine import Corpus

corpus = Corpus(sys.argv[1])
print(corpus)

boxes = corpus.to_pandas().query("not ignore")
boxes["box_size"] = ((boxes.x1 - boxes.x0) * (boxes.y1 - boxes.y0)) ** 0.5
print(boxes.groupby(["source", "label", "label_by"]).box_size.agg(["count", "median"]))

label = boxes.label.mode()[0]
with_label = corpus.filter(label=label)
for row in with_label.sample(3):
    print(row.image_id, f"{row.width}x{row.height}", len(row.objects), "boxes")
with_label.draw(6).save(sys.argv[2])
