"""Trains a small detector for a few steps, and runs it on one of the corpus's images.

python examples/train_and_detect.py CORPUS RUN STEPS
"""

import sys

from detector import Detector, train
from labelengine import Corpus

if __name__ == "__main__":
    corpus, run, steps = sys.argv[1:]
    settings = {"steps": int(steps), "image_size": 256, "batch_size": 2}
    train(corpus, "cage-s", out=run, settings=settings)

    rows = Corpus(corpus)
    detections = Detector(run).detect(rows.image(rows[0]), threshold=0)
    print(*detections[:3].records(), sep="\n")
