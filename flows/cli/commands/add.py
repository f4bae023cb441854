from pathlib import Path
from typing import Literal


def command(
    path: str,
    *,
    name: str | None = None,
    format: str | None = None,
    kind: Literal["fod", "fop", "cod"] | None = None,
    classes: str | None = None,
    out: Path | None = None,
    force: bool = False,
) -> None:
    """Detect a dataset's layout, and write its manifest and a contact sheet.

    Parameters
    ----------
    path
        The dataset's directory, zip archive or s3:// URL, or one video or image.
    name
        The source's name in the corpus. Default: the directory's name.
    format
        Read only labels of this format, such as `yolo`, `coco` or `voc`.
    kind
        `fod`: fully labelled. `fop`: the labels need processing. `cod`: the models label it.
    classes
        The only classes that models label in this source, separated by commas.
    out
        The manifest to write. Default: NAME.yaml in the current directory.
    force
        Overwrite an existing manifest that differs.
    """
    from flows.cli.add_source import add_source, set_target_classes
    from labelengine.discovery import draft_manifest

    draft = draft_manifest(path, name, format, kind)
    if classes is not None:
        set_target_classes(draft, classes)
    add_source(draft, out, force)
