"""Real builds that can be blocked in the middle of a job."""

import threading
import time

from benchmarks.kills import start_build
from tests.support.builds import make_source
from tests.support.mock_endpoint import get_choices, make_completion


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {seconds} s"
        time.sleep(0.05)
    return value


def read_until(process, text):
    lines = []
    while not lines or text not in lines[-1]:
        lines.append(process.stdout.readline())
        assert lines[-1], "".join(lines)
    return "".join(lines)


class BlockedBuild:
    """Its endpoint does not respond to caption requests until `release` is set."""

    def __init__(self, directory, endpoint):
        self.source, self.corpus = make_source(directory, "a", 40), directory / "built/corpus"
        self.settings = {"captions.count": 20, "shards.megabytes": 0.5}
        self.settings["endpoint.url"] = endpoint.url
        self.requested, self.release = threading.Event(), threading.Event()
        endpoint.script = [self._respond]
        self._processes = []

    def start(self, *options):
        settings = [f"--set={key}={value}" for key, value in self.settings.items()]
        self.requested.clear()
        self._processes.append(start_build(self.source, "--out", self.corpus, *settings, *options))
        return self._processes[-1]

    def close(self):
        self.release.set()
        for process in self._processes:
            process.kill()
            process.wait()

    def wait_until_blocked(self, process):
        """Returns the build's output so far."""
        output = read_until(process, "Writing UAVDE")
        wait_until(self.requested.is_set)
        return output

    def _respond(self, request):
        if choices := get_choices(request):  # the endpoint check, before any job
            return make_completion(choices[0])
        self.requested.set()
        self.release.wait()
        return make_completion("A car.")
