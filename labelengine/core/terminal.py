"""Terminal output in which class names, file names and model output stay plain text."""

import re
from collections.abc import Iterable

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment

# C0 and C1 controls except tab and newline, and bidirectional overrides.
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _PlainTextConsole(Console):
    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            if segment.control or not _CONTROL_CHARACTER.search(segment.text):
                yield segment
            else:
                yield Segment(_CONTROL_CHARACTER.sub("\ufffd", segment.text), segment.style)


def create_console(*, stderr: bool = False, quiet: bool = False) -> Console:
    """Disables markup, and replaces each control character with U+FFFD."""
    return _PlainTextConsole(
        markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr, quiet=quiet
    )
