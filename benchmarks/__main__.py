"""Runs the named benchmarks, or all, and prints medians, ratios and peak memory as Markdown."""

import argparse
import contextlib
import importlib
import json
import pkgutil
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks import rows
from benchmarks.harness import DATA_DIRECTORY, ROOT, Benchmark, Metrics, Timer


def load_benchmarks(module: str) -> list[Benchmark]:
    loaded = importlib.import_module(f"{rows.__name__}.{module}")
    return getattr(loaded, "ROWS", None) or [loaded.ROW]


def select_benchmarks(names: list[str]) -> Iterator[tuple[str, Benchmark]]:
    """A name is a module, or `module:row`."""
    for name in names or [module.name for module in pkgutil.iter_modules(rows.__path__)]:
        module, _, requested_name = name.partition(":")
        yield from (
            (module, benchmark)
            for benchmark in load_benchmarks(module)
            if requested_name in ("", benchmark.name)
        )


def get_directory(benchmark: Benchmark) -> Path:
    return ROOT / ".bench" / benchmark.name


def run_in_process(module: str, name: str, candidate: str, result: str) -> None:
    benchmark = next(benchmark for benchmark in load_benchmarks(module) if benchmark.name == name)
    directory, timer = get_directory(benchmark), Timer()
    if candidate:
        metrics = benchmark.candidates[candidate].run(directory, timer)
    else:
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        benchmark.prepare(directory)
        (directory / ".prepared").touch()
        metrics = {}
    Path(result).write_text(json.dumps({"seconds": timer.seconds, "metrics": metrics}))


def measure_memory(process: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            total += member.memory_info().rss
    return total


def run_in_subprocess(
    module: str, benchmark: Benchmark, candidate: str
) -> tuple[list[float], Metrics, int]:
    """Times, metrics, and the peak resident memory of the process tree."""
    with tempfile.NamedTemporaryFile("r") as result:
        command = [sys.executable, "-m", "benchmarks", "--child", module, benchmark.name, candidate]
        process, peak = psutil.Popen([*command, result.name], cwd=ROOT, stdout=sys.stderr), 0
        while process.poll() is None:
            peak = max(peak, measure_memory(process))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.2)
        if not (written := result.read()):
            raise subprocess.SubprocessError(f"{candidate or 'preparing'} failed")
    outcome = json.loads(written)
    return outcome["seconds"], outcome["metrics"], peak


def run_benchmark(module: str, benchmark: Benchmark) -> str:
    if not (get_directory(benchmark) / ".prepared").exists():
        run_in_subprocess(module, benchmark, "")
    seconds: dict[str, list[float]] = {candidate: [] for candidate in benchmark.candidates}
    peaks, metrics = dict.fromkeys(benchmark.candidates, 0), {}
    for _ in range(benchmark.rounds):
        for candidate in benchmark.candidates:
            times, metrics[candidate], peak = run_in_subprocess(module, benchmark, candidate)
            seconds[candidate] += times
            peaks[candidate] = max(peaks[candidate], peak)
    baseline_seconds = statistics.median(next(iter(seconds.values())))
    lines = ["| Candidate | Median | Runs | Ratio | Target | Peak memory |", "|---" * 6 + "|"]
    for name, candidate in benchmark.candidates.items():
        median = statistics.median(seconds[name])
        target = f"{candidate.target:g}x" if candidate.target else ""
        lines.append(
            f"| {candidate.label} | {median:.3g} s | {len(seconds[name])} "
            f"| {median / baseline_seconds:.2f}x | {target} | {peaks[name] / 1e9:.2f} GB |"
        )
    print("\n".join(lines), flush=True)
    return benchmark.check(metrics)


def main() -> int:
    if sys.argv[1:2] == ["gpu"]:
        return importlib.import_module("benchmarks.gpu.__main__").main(sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="modules of benchmarks/rows, or module:row")
    parser.add_argument("--child", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        run_in_process(*arguments.child)
        return 0
    failed = False
    for module, benchmark in select_benchmarks(arguments.names):
        print(f"\n### {benchmark.title}\n", flush=True)
        if benchmark.needs_data and not DATA_DIRECTORY.is_dir():
            print("Skipped: ../shared/data is absent.")
            continue
        try:
            print(f"\n{run_benchmark(module, benchmark)}", flush=True)
        except (AssertionError, subprocess.SubprocessError) as error:
            print(f"\nFAILED: {error}", flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
