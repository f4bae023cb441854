"""Kills real builds at random moments, and checks that nothing is lost or left behind.

    python -m benchmarks.kills [--kills 50] [--seed 0] [--signal KILL]

Only the launching process gets the signal. A kill comes at a random time after a random number of
further jobs, or after publishing has begun: times alone would mostly hit the start-up. A build is
killed again and again until it is published. Every other one changes a published corpus.
"""

import argparse
import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import psutil
import yaml

from tests.support.builds import make_source, read_index_json

COMMAND = Path(sys.executable).with_name("labelengine")
_EXIT_TIMEOUT_S = 20


def start_build(*arguments: object) -> subprocess.Popen[str]:
    """Starts a new process session, whose id identifies all descendants."""
    return subprocess.Popen(
        [COMMAND, "build", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def list_session_processes(session_id: int) -> list[psutil.Process]:
    members = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == session_id and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members


def wait_for_survivors(session_id: int) -> list[psutil.Process]:
    deadline = time.monotonic() + _EXIT_TIMEOUT_S
    while (alive := list_session_processes(session_id)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return alive


def hash_listed_shards(corpus: Path) -> dict[str, list[str]]:
    """The hashes of the shards that a reader gets through corpus.json, and through the card."""
    paths: dict[str, list[str]] = {"corpus.json": [], "card": []}
    if (corpus / "corpus.json").exists():
        paths["corpus.json"] = [shard["path"] for shard in read_index_json(corpus)["shards"]]
    if (corpus / "README.md").exists():
        configs = yaml.safe_load((corpus / "README.md").read_text().split("\n---")[0])["configs"]
        paths["card"] = [p for c in configs for files in c["data_files"] for p in files["path"]]
    return {
        reader: [hashlib.sha256((corpus / path).read_bytes()).hexdigest() for path in listed]
        for reader, listed in paths.items()
    }


def hash_published_files(corpus: Path) -> dict[str, str]:
    """The hash of each file outside `.work`. Equal shards are equal rows in an equal order."""
    return {
        str(path.relative_to(corpus)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in corpus.rglob("*")
        if path.is_file() and ".work" not in path.relative_to(corpus).parts
    }


def get_result_mtimes(corpus: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in corpus.glob(".work/results/*/[!.]*")}


def _run_to_completion(*arguments: object) -> float:
    start_time = time.monotonic()
    process = start_build(*arguments)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return time.monotonic() - start_time


@dataclass
class ReferenceBuild:
    """An uninterrupted build."""

    arguments: list[object]
    before: dict[str, list[str]]
    seconds: float
    after: dict[str, list[str]]
    files: dict[str, str]
    job_count: int


def _run_reference_build(arguments: list[object], corpus: Path) -> ReferenceBuild:
    before, seconds = hash_listed_shards(corpus), _run_to_completion(*arguments)
    job_count = len(get_result_mtimes(corpus))
    return ReferenceBuild(
        arguments,
        before,
        seconds,
        hash_listed_shards(corpus),
        hash_published_files(corpus),
        job_count,
    )


def _kill_once(
    build: ReferenceBuild, corpus: Path, rng: random.Random, signal_number: int
) -> str | None:
    """Returns the phase in which the signal arrived, or None if the build ended first."""
    previous_results, shards = get_result_mtimes(corpus), set(corpus.glob("uavde/*/*"))
    target_count = len(previous_results) + rng.randint(0, 3)
    process = start_build(*build.arguments)
    while process.poll() is None and len(get_result_mtimes(corpus)) < target_count:
        if set(corpus.glob("uavde/*/*")) != shards:
            break
        time.sleep(0.02)
    time.sleep(rng.uniform(0, build.seconds / (20 if target_count <= build.job_count else 200)))
    process.send_signal(signal_number)
    process.wait()
    assert not (alive := wait_for_survivors(process.pid)), alive
    output = process.communicate()[0]
    assert process.returncode in (0, -signal_number, 128 + signal_number), output

    listed_shards, current_results = hash_listed_shards(corpus), get_result_mtimes(corpus)
    for reader, hashes in listed_shards.items():
        assert hashes in (build.before[reader], build.after[reader]), f"{reader} shows a mixture"
    assert previous_results.items() <= current_results.items(), "a completed job ran again"
    if process.returncode == 0:
        return None
    if listed_shards == build.after or set(corpus.glob("uavde/*/*")) != shards:
        return "while publishing"
    if len(current_results) == build.job_count:
        return "with all results stored"
    return "between jobs" if current_results != previous_results else "before a new result"


def kill_builds(directory: Path, kills: int, seed: int, signal_number: int) -> Counter[str]:
    rng = random.Random(seed)
    small = make_source(directory, "small", 300, (320, 240))
    large = make_source(directory, "large", 12, (2400, 1600))
    corpus, old = directory / "corpus", directory / "old"
    arguments: list[object] = [small, large, "--out", corpus, "--set=shards.megabytes=1"]
    first = _run_reference_build([*arguments, "--set=captions.count=0"], corpus)
    shutil.copytree(corpus, old)
    second = _run_reference_build([*first.arguments, "--set=shards.jpeg_quality=80"], corpus)

    phase_counts: Counter[str] = Counter()
    for build in cycle([first, second]):
        shutil.rmtree(corpus)
        if build is second:
            shutil.copytree(old, corpus)
        while phase_counts.total() < kills and (
            phase := _kill_once(build, corpus, rng, signal_number)
        ):
            phase_counts[phase] += 1
            if phase == "while publishing":
                break
        previous_results = get_result_mtimes(corpus)
        _run_to_completion(*build.arguments)
        assert previous_results.items() <= get_result_mtimes(corpus).items(), (
            "a completed job ran again"
        )
        assert hash_published_files(corpus) == build.files, (
            "the corpus differs from the reference build's"
        )
        print(json.dumps(phase_counts), flush=True)
        if phase_counts.total() == kills:
            break
    return phase_counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--signal", choices=["KILL", "INT", "TERM"], default="KILL")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        signal_number = signal.Signals[f"SIG{options.signal}"]
        phase_counts = kill_builds(Path(directory), options.kills, options.seed, signal_number)
    print(
        f"{phase_counts.total()} kills: every build ended with the files of an uninterrupted one."
    )


if __name__ == "__main__":
    main()
