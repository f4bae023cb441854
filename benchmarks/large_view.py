"""Measures `labelengine view` on 250,000 images and 2.5 million boxes, generated in DIRECTORY.

    python -m benchmarks.large_view DIRECTORY PHOTO

Row groups hold 8 rows, as they do with real photos, but only the first source has real pixels:
copies of PHOTO, one of them with 2,000 boxes. It needs chromium and chromedriver on PATH.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
from msgspec.structs import replace
from PIL import Image
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from benchmarks.large_report import generate_row
from labelengine.core.records import Instance
from labelengine.corpus import shards
from labelengine.corpus.index import CorpusIndex, Counts, SourceEntry
from labelengine.corpus.rows import EncodedImage, Row

SHARD_COUNT, SHARD_ROWS, PHOTO_COUNT = 500, 500, 24
QUERIES = [
    "view=images&label=class 3",
    "view=images&max_score=0.1&min_size=10&sort=score",
    "view=crops&origin=model&ignored=no&sort=score&limit=120",
    "view=crops&sort=size&offset=100000&limit=120",
    "view=images&search=4321&status=unreviewed",
]
# Each resolves to milliseconds. The first ends with the frame that draws the next image's pixels.
NEXT_IMAGE_SCRIPT = """const done = arguments[0], start = performance.now();
const { drawImage } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.drawImage = function (...parameters) {
  CanvasRenderingContext2D.prototype.drawImage = drawImage;
  drawImage.apply(this, parameters);
  requestAnimationFrame(() => done(performance.now() - start));
};
document.getElementById("next-image").click();"""
PAN_SCRIPT = """const done = arguments[0];
const { viewport } = await import(new URL("webapp/assets/image-page.js", location));
viewport.zoom(1.2);
const times = [];
for (let frame = 0; frame <= 120; frame++) {
  viewport.pan(frame % 40 < 20 ? 3 : -3, 0);
  times.push(await new Promise(requestAnimationFrame));
}
done(times.slice(1).map((time, frame) => time - times[frame]));"""


def generate_photo_rows(photo: Path, generator: np.random.Generator) -> list[Row]:
    width, height = Image.open(photo).size
    sizes = {"width": width, "height": height, "parent_width": width, "parent_height": height}
    rows = []
    for number in range(PHOTO_COUNT):
        corners = generator.uniform(0, (width - 30, height - 30), (70 if number else 2000, 2))
        objects = [
            Instance(index, (x, y, x + 30, y + 20), label=f"class {index % 10}")
            for index, (x, y) in enumerate(corners.tolist())
        ]
        row = generate_row("photos", number, generator)
        image = EncodedImage(photo.read_bytes(), row.image.path)
        rows.append(replace(row, image=image, objects=objects, **sizes))
    return rows


def generate_corpus(directory: Path, photo: Path) -> None:
    generator, index = np.random.default_rng(0), CorpusIndex()
    template = [generate_row("drone", number, generator) for number in range(5 * SHARD_ROWS)]
    for number in range(SHARD_COUNT + 1):
        if number:
            shards.ROW_GROUP_BYTES = 8 * (len(template[0].image.bytes) + 950)
            rows = template[number % 5 * SHARD_ROWS :][:SHARD_ROWS]
            names = [f"{row.image_id}-{number}" for row in rows]
            rows = [replace(r, image_id=n, parent_id=n) for r, n in zip(rows, names, strict=True)]
        else:
            rows = generate_photo_rows(photo, generator)
        index.shards += filter(None, [shards.write_shard(rows, "uavde", directory / "uavde/train")])
        index.counts += Counts(rows=len(rows), objects=sum(len(row.objects) for row in rows))
    index.counts.labels = {f"class {number}": 1 for number in range(1800)}
    index.sources = [
        SourceEntry(name, "cod", None, None, None, None, None, {}, Counts())
        for name in ("photos", "drone")
    ]
    (directory / "corpus.json").write_bytes(index.encode())


def open_browser() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    for flag in ("--headless", "--window-size=1400,1000", "--disable-background-networking"):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def measure_server(server: subprocess.Popen[str], browser: webdriver.Chrome) -> None:
    process, start = psutil.Process(server.pid), time.perf_counter()

    def get_times() -> np.ndarray:
        return np.array([time.perf_counter() - start, sum(process.cpu_times()[:2])])

    def print_times(name: str, times: np.ndarray) -> None:
        print(f"{name}: {times[0]:.2f} s, {times[1]:.2f} s of the server's CPU", flush=True)

    assert server.stdout
    url = next(line for line in server.stdout if line.startswith("http")).strip()
    wait = WebDriverWait(browser, 600, 0.02)
    browser.get(url)
    wait.until(lambda _: browser.find_elements("css selector", "#items a"))
    print_times("First page", get_times())
    browser.get("about:blank")
    with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
        while not client.get("api/corpus").json()["isIndexed"]:
            time.sleep(0.5)
        print_times("Index complete", get_times())
        for query in QUERIES:
            before = get_times()
            for _ in range(5):
                total = client.get(f"api/items?{query}").raise_for_status().json()["total"]
            print_times(f"{query} ({total:,} matches)", (get_times() - before) / 5)
    browser.get(f"{url}?image=photos/0.jpg")
    wait.until(lambda _: "2,000" in browser.find_element("css selector", "aside").text)
    frames = browser.execute_async_script(PAN_SCRIPT)
    print(f"Panning 2,000 boxes: median frame {statistics.median(frames):.0f} ms")
    steps = []
    for _ in range(10):
        time.sleep(1)
        steps.append(browser.execute_async_script(NEXT_IMAGE_SCRIPT))
    print(f"Next image: median {statistics.median(steps):.0f} ms, at most {max(steps):.0f} ms")
    status = Path(f"/proc/{server.pid}/status").read_text()
    print("Peak memory:", status.partition("VmHWM:")[2].partition("\n")[0].strip())


if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    if not (corpus / "corpus.json").exists():
        generate_corpus(corpus, Path(sys.argv[2]))
    command = [Path(sys.executable).with_name("labelengine"), "view", corpus, "--no-browser"]
    with open_browser() as chromium:
        child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        try:
            measure_server(child, chromium)
        finally:
            child.terminate()
