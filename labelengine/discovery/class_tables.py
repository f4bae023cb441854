"""Parses class tables: one name per line, with an optional id and colour in any order."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from labelengine.imaging.drawing import Color

_COLUMNS = {
    "name": r"(class|label|category)? ?names?|class(es)?|labels?|categor(y|ies)",
    "id": r"(class|label|category|pixel|mask)? ?(ids?|index|idx|values?|number|no)",
    "red": r"r|red",
    "green": r"g|green",
    "blue": r"b|blue",
    "colour": r"(rgb|hex|colou?r)( (rgb|hex|colou?r|code|values?))?",
}
_CELL = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'(?=\s*(?:[,;\]]|$))|([^,;\t|:=]+))""")
_HEX = re.compile(r"#[0-9a-fA-F]{6}\b")
_TITLE = re.compile(r".*:|.*\b(classes|labels|categories|class (names|list)|exported)\b.*", re.I)
_MAX_TITLE_LINES = 5


@dataclass(frozen=True)
class ClassRow:
    name: str
    class_id: int | None = None
    colour: Color | None = None

    @property
    def schema(self) -> tuple[bool, bool]:
        return self.class_id is not None, self.colour is not None


_NAME_ONLY = ClassRow("").schema


def parse_class_table(text: str) -> list[ClassRow]:
    """Raises ValueError if the lines have different columns."""
    lines = [line.strip().strip("[]") for line in text.splitlines()]
    lines = [line for line in lines if any(_split_cells(line)) and not _is_comment(line)]
    if lines and re.match(r"(?i)\W*total\b", lines[-1]):
        lines.pop()
    for index, line in enumerate(lines[: _MAX_TITLE_LINES + 1]):
        columns = [_classify_heading(cell) for cell in _split_cells(line)]
        if "name" in columns and len(columns) > 1 and not any(map(_is_numeric, _split_cells(line))):
            return _select_consistent_rows(
                [_parse_row_by_header(columns, row) for row in lines[index + 1 :]]
            )
    for rows in (
        [parse_class_row(_split_cells(line)) for line in lines],
        _parse_space_separated(lines),
    ):
        if sum(row.schema != _NAME_ONLY for row in rows) * 2 > len(rows):
            return _select_consistent_rows(rows)
    while lines and (
        _TITLE.fullmatch(lines[0]) or _classify_heading(lines[0].strip('",;')) == "name"
    ):
        lines = lines[1:]
    if len(lines) == 1:
        return [ClassRow(cell) for cell in _split_cells(lines[0]) if cell]
    return [ClassRow(re.sub(r"""^["'\s,;]+|^[-*] |["'\s,;]+$""", "", line)) for line in lines]


def parse_class_row(cells: Iterable[object]) -> ClassRow:
    """One number is an id, three are a colour, and four are an id and then a colour."""
    names, numbers = [], []
    for cell in (str(cell).strip() for cell in cells):
        if _HEX.fullmatch(cell):
            numbers += list(bytes.fromhex(cell[1:]))
        elif _is_numeric(cell):
            numbers += [int(number) for number in re.findall(r"(-?\d+)(?:\.0*)?", cell)]
        elif cell:
            names.append(cell)
    red, green, blue = numbers[-3:] if len(numbers) in (3, 4) else (-1, -1, -1)
    return ClassRow(
        names[0] if names else "",
        numbers[0] if len(numbers) in (1, 4) else None,
        (red, green, blue) if min(red, green, blue) >= 0 else None,
    )


def _split_cells(line: str) -> list[str]:
    return ["".join(groups).strip() for groups in _CELL.findall(line)]


def _is_numeric(cell: str) -> bool:
    return re.fullmatch(r"[(\[\s]*-?\d[-\d\s,]*(\.0*)?[)\]\s]*", cell) is not None


def _is_comment(line: str) -> bool:
    return bool(re.match(r'"?(#|//|sep=)', line)) and not _HEX.match(line.lstrip('"'))


def _classify_heading(cell: str) -> str | None:
    words = " ".join(re.findall(r"[a-z]+", cell.lower()))
    return next((role for role, pattern in _COLUMNS.items() if re.fullmatch(pattern, words)), None)


def _parse_row_by_header(columns: list[str | None], line: str) -> ClassRow:
    cells = _split_cells(line)
    if len(cells) != len(columns):
        return parse_class_row(cells)
    # Of two columns for one role, such as `label` and `name`, the value's type decides.
    cells_by_role = [(role, cell) for role, cell in zip(columns, cells, strict=True) if role]
    order = list(_COLUMNS)
    return parse_class_row(
        cell for _, cell in sorted(cells_by_role, key=lambda pair: order.index(pair[0]))
    )


def _parse_space_separated(lines: list[str]) -> list[ClassRow]:
    """Rows like `0 car` or `car 0 0 142`; not `boeing 737`, whose number is not an id."""
    rows = []
    for line in lines:
        words = line.split()
        name = " ".join(word for word in words if not _is_numeric(word) and not _HEX.match(word))
        rows.append(parse_class_row([name, *(word for word in words if word not in name.split())]))
    numbers = [row.class_id for row in rows if row.class_id is not None]
    names = {row.name for row in rows}
    are_ids = not numbers or (min(numbers) <= 1 and len(set(numbers)) == len(numbers))
    return rows if are_ids and len(names) == len(rows) else []


def _select_consistent_rows(rows: list[ClassRow]) -> list[ClassRow]:
    """Skips titles above the table and notes below it."""
    if not rows:
        return []
    schema = Counter(row.schema for row in rows).most_common(1)[0][0]
    indices = [index for index, row in enumerate(rows) if row.schema == schema]
    if not any(rows[index].name for index in indices):
        return []
    for index, row in enumerate(rows):
        is_inside = indices[0] < index < indices[-1]
        if row.schema != schema and (is_inside or row.schema != _NAME_ONLY):
            raise ValueError(f"the row for '{row.name}' has other columns than the rest")
    return [rows[index] for index in indices]
