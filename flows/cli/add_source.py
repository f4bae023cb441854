"""`labelengine add`: prints the result of discovery, asks about masks, and writes the manifest."""

import re
import shlex
import sys
from pathlib import Path

from flows.cli.check_output import print_check_result
from flows.cli.console import stdout
from labelengine.discovery import ManifestDraft
from labelengine.discovery.contact_sheet import render_source_sheet
from labelengine.discovery.directory import CONTACT_SHEET_SUFFIX
from labelengine.discovery.mask_classes import set_thing_classes
from labelengine.errors import LabelEngineError
from labelengine.imaging.decoding import encode_jpeg
from labelengine.manifest import FILL_IN
from labelengine.recipes.check import summarize_source
from labelengine.sources.file_tree import replace_surrogates
from labelengine.storage import parse_location, write_atomically


def set_target_classes(draft: ManifestDraft, text: str) -> None:
    names = [name.strip() for name in re.split(r"[,;]", text) if name.strip()]
    if not names:
        raise LabelEngineError("--classes is empty. Pass names, as in --classes car,truck.")
    draft.values["target_classes"] = list(dict.fromkeys(names))
    draft.comments["target_classes"] = "the models label only these"


def add_source(draft: ManifestDraft, output_path: Path | None, force: bool) -> None:
    manifest_file = _resolve_manifest_path(draft, output_path)
    sheet_file = manifest_file.with_name(manifest_file.stem + CONTACT_SHEET_SUFFIX)
    draft.exclude_contact_sheet(sheet_file)
    for note in draft.notes:
        stdout.print(replace_surrogates(note))
    if draft.mask_classes:
        _prompt_for_thing_classes(draft, manifest_file)
    content = draft.to_yaml(manifest_file.parent).encode()
    if not force and manifest_file.exists() and manifest_file.read_bytes() != content:
        raise LabelEngineError(
            f"{manifest_file} exists and differs, possibly because it was edited. "
            "Write to another file with --out, or overwrite it with --force."
        )
    manifest, statistics = draft.to_manifest(), draft.get_label_statistics()
    result = summarize_source(manifest, statistics)
    result.problems[:0] = map(replace_surrogates, draft.warnings)
    print_check_result(result)
    write_atomically(manifest_file, content)
    stdout.print(f"Wrote {manifest_file}")
    if sheet := render_source_sheet(manifest, statistics):
        write_atomically(sheet_file, encode_jpeg(sheet, 90))
        stdout.print(f"Check {sheet_file} for wrong classes and offset boxes.")
    for question in draft.questions:
        stdout.print(replace_surrogates(question), style="yellow")
    if not statistics.listing.entries:
        stdout.print("There are no images. Put them beside the labels, and run this command again.")
        return
    step = f"Replace each {FILL_IN} in {manifest_file}, then run" if draft.questions else "Next"
    command = f"labelengine build {shlex.quote(str(manifest_file))} --out corpus"
    stdout.print(f"{step}: {command}", style="bold")


def _resolve_manifest_path(draft: ManifestDraft, output_path: Path | None) -> Path:
    path = parse_location(output_path or ".")
    if isinstance(path, Path) and path.is_dir():
        return path / f"{draft.to_manifest().name}.yaml"
    if not isinstance(path, Path) or path.suffix.lower() not in (".yaml", ".yml"):
        raise LabelEngineError(f"--out {path}: expected a local directory or a .yaml file.")
    return path


def _prompt_for_thing_classes(draft: ManifestDraft, manifest_file: Path) -> None:
    classes = draft.to_manifest().classes
    stdout.print(f"\n{'Class':>7}  {'Components':>10}  {'Pixels':>6}  {'Role':<6}  Name")
    for row in draft.mask_classes:
        spec = classes[row.key]
        name = "?" if f"classes.{row.key}" in draft.placeholders else spec.name
        counts = f"{row.component_count:>10,}  {row.pixel_fraction:>6.1%}"
        stdout.print(f"{row.key:>7}  {counts}  {spec.role:<6}  {name}")
    stdout.print("\nWhich classes are things? A thing gets a box per component; stuff gets none.")
    if not (sys.stdin.isatty() and stdout.is_terminal):
        stdout.print(f"These roles are proposals. To change one, edit `role` in {manifest_file}.\n")
        return
    prompt = "Their numbers, or Enter for the roles above: "
    while reply := stdout.input(prompt, markup=False).strip():
        keys = set(re.split(r"[,;\s]+", reply)) - {""}
        if keys <= classes.keys():
            set_thing_classes(draft, keys)
            return
        stdout.print(f"No class has the number {min(keys - classes.keys())}.")
