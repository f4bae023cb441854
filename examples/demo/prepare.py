"""Lays out the demo's sources and its test image, from the images in DeepForest's wheel (MIT).

Usage: prepare.py WHEEL DIRECTORY
"""

import csv
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

from labelengine.core.boxes import clip_box, compute_area, shift_box

TREES = ("OSBS_029", "SOAP_061", "2019_YELL_2_541000_4977000_image_crop")
FOREST = "2019_YELL_2_528000_4978000_image_crop2"
UNLABELLED = ("AWPE Pigeon Lake 2020 DJI_0005.JPG", "SOAP_031.png")
FRAMES, WIDTH, HEIGHT, STEP = 40, 640, 480, 3
UNSEEN_WINDOW = (1400, 1400, 2040, 1880)  # of the forest, outside the flight


def copy_member(data: zipfile.Path, name: str, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_bytes((data / name).read_bytes())


def simulate_flight(data: zipfile.Path, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    forest = Image.open((data / f"{FOREST}.png").open("rb"))
    corners = ("xmin", "ymin", "xmax", "ymax")
    trees = [
        tuple(float(box.findtext(corner)) for corner in corners)
        for box in ElementTree.fromstring((data / f"{FOREST}.xml").read_bytes()).iter("bndbox")
    ]
    with (directory / "boxes.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image_path", *corners, "label"])
        for frame in range(FRAMES):
            x = y = frame * STEP
            window, name = (x, y, x + WIDTH, y + HEIGHT), f"forest_{frame:03}.jpg"
            forest.crop(window).save(directory / name, quality=92)
            for tree in trees:
                if (part := clip_box(tree, window)) and compute_area(part) > compute_area(tree) / 4:
                    table.writerow([name, *shift_box(part, -x, -y), "Tree"])


if __name__ == "__main__":
    data, directory = zipfile.Path(sys.argv[1], "deepforest/data/"), Path(sys.argv[2])
    for stem in TREES:
        copy_member(data, f"{stem}.png", directory / "trees")
        copy_member(data, f"{stem}.xml", directory / "trees")
    simulate_flight(data, directory / "simulated-flight")
    for name in UNLABELLED:
        copy_member(data, name, directory / "unlabelled")
    (directory / "unseen").mkdir(exist_ok=True)
    forest = Image.open((data / f"{FOREST}.png").open("rb"))
    forest.crop(UNSEEN_WINDOW).save(directory / "unseen/forest.jpg", quality=92)
