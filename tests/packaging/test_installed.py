"""The project as pip installs it, outside the checkout and without extras.

Each new environment links to the declared dependencies of this one, so nothing is downloaded and
nothing undeclared can be imported.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.packaging.requirements import (
    CHECKOUT,
    PACKAGES,
    list_declared_requirements,
    resolve_distributions,
)
from tests.support.builds import make_image, make_source, read_index_json


def run_command(*command, cwd=None, status=0, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result.stdout + result.stderr


def run_pip(*arguments):
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"
    run_command(sys.executable, "-m", "pip", *arguments, *offline)


class Environment:
    def __init__(self, directory, requirements):
        venv.create(directory, symlinks=True)
        self.python, self.command = directory / "bin/python", directory / "bin/labelengine"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
        for distribution in map(metadata.distribution, resolve_distributions(requirements)):
            # `Distribution.files` is slow for lists as long as torch's.
            record = distribution.read_text("RECORD").splitlines()
            for name in {line.split(",")[0].split("/")[0] for line in record}:
                if name not in ("..", "__pycache__") and not (self.site / name).exists():
                    (self.site / name).symlink_to(distribution.locate_file(name))

    def install(self, target):
        run_pip("--python", self.python, "install", "--no-compile", target)
        return self


def list_package_files(directory):
    paths = [path for package in PACKAGES for path in (directory / package).rglob("*")]
    return {p.relative_to(directory) for p in paths if p.is_file() and "__pycache__" not in p.parts}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted edits count."""
    directory = tmp_path_factory.mktemp("repository")
    for name in PACKAGES:
        shutil.copytree(CHECKOUT / name, directory / name, ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, directory)
    author = "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        run_command("git", *command, cwd=directory)
    return directory


@pytest.fixture(scope="module")
def installed(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_pip("wheel", repository, "--wheel-dir", directory)
    [wheel] = directory.glob("*-py3-none-any.whl")
    return Environment(directory / "venv", list_declared_requirements()).install(wheel)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A directory with conflicting package names, VisDrone under `data`, and a dataset."""
    directory = tmp_path_factory.mktemp("project")
    for name in PACKAGES:
        (directory / name).mkdir()
        (directory / name / "__init__.py").write_text("raise RuntimeError('the wrong package')")
    (directory / "manifests/visdrone.yaml").write_text("kind: Deployment")
    train = directory / "data/visdrone/VisDrone2019-DET-train"
    for name in ("images", "annotations"):
        (train / name).mkdir(parents=True)
    for stem in ("0000001_00001_d_0000001", "0000002_00001_d_0000002"):
        make_image(stem).save(train / "images" / f"{stem}.jpg")
        (train / "annotations" / f"{stem}.txt").write_text("10,20,30,40,1,4,0,0\n")
    make_source(directory / "flights", "farm", count=3).unlink()
    (directory / "flights/farm/classes.txt").write_text("car\nperson\n")
    return directory


def test_the_wheel_holds_every_file(installed, repository):
    assert list_package_files(installed.site) == list_package_files(repository)


def test_a_git_url_installs_the_same(repository, project, tmp_path):
    builder = Environment(tmp_path, [*list_declared_requirements(), Requirement("hatchling")])
    builder.install(f"git+{repository.as_uri()}")
    assert list_package_files(builder.site) == list_package_files(repository)
    assert "visdrone" in run_command(builder.command, "sources", "--data-root", "data", cwd=project)


def test_the_three_jobs_from_a_directory_with_conflicting_packages(installed, project):
    def run_labelengine(line):
        return run_command(installed.command, *line.split(), cwd=project, LABELENGINE_DATA="data")

    run_labelengine("add flights/farm")
    run_labelengine("build visdrone farm.yaml --out corpus --workers 1 --set captions.count=0")
    sources = read_index_json(project / "corpus")["sources"]
    labels = {source["name"]: source["counts"]["labels"] for source in sources}
    assert labels == {"visdrone": {"car": 2}, "farm": {"car": 3, "person": 3}}
    assert "function renderGallery" in (project / "corpus/report.html").read_text()

    sizes = "--set steps=1 --set image_size=64 --set batch_size=2 --set machine.processes=2"
    run_labelengine(f"train corpus --model cage-s --out run {sizes}")
    assert (project / "run/model.safetensors").is_file()


def test_a_script_beside_its_own_manifests_finds_the_built_in_ones(installed, tmp_path):
    (tmp_path / "manifests.py").touch()
    code = "from labelengine.manifest import list_builtin_names; print(*list_builtin_names())"
    assert "uavde" in run_command(installed.python, "-c", code, cwd=tmp_path).split()


@pytest.mark.parametrize(
    ("extra", "line"),
    [
        ("dask", "build visdrone --data-root data --out cluster --scheduler 127.0.0.1:{port}"),
        ("onnx", "export-model run"),
    ],
)
def test_a_missing_extra_is_named_with_its_command(installed, project, extra, line):
    with socket.create_server(("127.0.0.1", 0)) as scheduler:
        arguments = line.format(port=scheduler.getsockname()[1]).split()
        output = run_command(installed.command, *arguments, cwd=project, status=1)
    assert f"pip install 'uav-label-engine[{extra}] @ file://" in output


def test_no_help_imports_a_slow_library(installed, project):
    code = """
import contextlib, io, json, sys
from flows.cli.app import app
commands = [name for name in app if not name.startswith("-")]
with contextlib.redirect_stdout(io.StringIO()):
    for command in [[], *([name] for name in commands)]:
        app([*command, "--help"])
print(json.dumps([commands, list(sys.modules)]))
"""
    commands, modules = json.loads(run_command(installed.python, "-P", "-c", code, cwd=project))
    assert {"build", "train", "export-model"} <= set(commands)
    assert not {"numpy", "pyarrow", "PIL", "pydantic", "prefect", "torch", "httpx"} & set(modules)
