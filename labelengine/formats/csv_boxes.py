"""A CSV file with one row per box. Its header or `labels.columns` names the columns."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from labelengine.formats.base import (
    DEFAULT_CLASS_ID,
    Annotation,
    LabelOptions,
    Signature,
    TableFormat,
    TableRow,
    bad_labels,
    mark_predictions,
)
from labelengine.formats.columns import ColumnLayout, find_geometry
from labelengine.formats.files import MAX_TABLE_BYTES, read_text, report_errors
from labelengine.formats.probe import TEXT_SUFFIXES, FileProbe, has_corners
from labelengine.formats.rows import reject_ambiguous_points
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 20

# The headings of each column, the most specific first.
_COLUMN_ALIASES = {
    "image": "imagepath filepath filename imagename imagefile image file path img imageid",
    "class": "classname labelname categoryname label class category classid categoryid name",
    "score": "confidence confidencescore conf score probability",
    "x0": "xmin x0 xtl minx left",
    "y0": "ymin y0 ytl miny top",
    "x1": "xmax x2 xbr maxx right",
    "y1": "ymax y2 ybr maxy bottom",
    "x": "bboxx x bboxleft xmin left x0 x1",
    "y": "bboxy y bboxtop ymin top y0 y1",
    "cx": "cx xcenter centerx xcentre centrex xc",
    "cy": "cy ycenter centery ycentre centrey yc",
    "w": "bboxwidth bboxw boxwidth w width",
    "h": "bboxheight bboxh boxheight h height",
}


def read_csv(file: Location, spec: LabelSpec) -> list[TableRow]:
    text = read_text(file, MAX_TABLE_BYTES)
    images: dict[str, Annotation] = {}
    with report_errors(file):
        delimiter, columns, header_line = _find_columns(text, spec)
        if delimiter != ",":
            reject_ambiguous_points(file, text)
        layout = ColumnLayout(columns, spec)
        image_column = columns.index("image")
        box_columns = [index for index, name in enumerate(columns) if name not in ("image", "_")]
        for line, fields in iterate_rows(text, delimiter):
            if line <= header_line or parse_header(fields):
                continue
            fields += [""] * (len(columns) - len(fields))
            try:
                if any(fields[len(columns) :]):
                    raise ValueError(f"{len(fields)} fields do not match {len(columns)} columns")
                if not fields[image_column]:
                    raise ValueError("the row names no image")
                annotation = images.setdefault(fields[image_column], Annotation())
                # A row with only a name means that the image has no objects.
                if any(fields[index] for index in box_columns):
                    annotation.shapes.append(layout.parse_shape(fields[: len(columns)]))
            except ValueError as error:
                raise bad_labels(file, str(error), "Correct the line", line) from error
    mark_predictions(list(images.values()))
    return [TableRow(annotation, image) for image, annotation in images.items()]


def parse_header(header: Sequence[str]) -> list[str] | None:
    """Returns the column name for each heading, or None if they name no image and box."""
    if len(header) < 5 or any(heading[:1].isdigit() for heading in header):
        return None
    words = [re.sub(r"\(.*\)|[\W_]", "", heading[:100].lower()) for heading in header]
    aliases = {name: text.split() for name, text in _COLUMN_ALIASES.items()}
    # `x1` is the first corner beside `x2`, and the second beside `x0`.
    if "x1" in words and {"x0", "x2"} & set(words) and "x3" not in words:
        corner = "0" if "x2" in words else "1"
        aliases[f"x{corner}"].append("x1")
        aliases[f"y{corner}"].append("y1")
    indices = {
        name: words.index(match)
        for name, candidates in aliases.items()
        if (match := next((word for word in candidates if word in words), None))
    }
    geometry = find_geometry(list(indices))
    if geometry is None or "image" not in indices:
        return None
    names = {indices[n]: n for n in ("image", "class", "score", *geometry) if n in indices}
    return [names.get(index, "_") for index in range(len(header))]


def _find_columns(text: str, spec: LabelSpec) -> tuple[str, Sequence[str], int]:
    """Returns the delimiter, the columns, and the header's line number (0 without a header)."""
    if spec.columns and "image" not in spec.columns:
        raise ValueError("`labels.columns` must contain image")
    head = text[:65536]
    for delimiter in sorted(DELIMITERS, key=head.count, reverse=True):
        header_line = 0
        for line, fields in islice(iterate_rows(head, delimiter), _MAX_TITLE_ROWS):
            if not spec.columns and (columns := parse_header(fields)):
                return delimiter, columns, line
            if spec.columns and sum(field.lstrip("-.")[:1].isdigit() for field in fields) >= 4:
                return delimiter, spec.columns, header_line
            if len(fields) < len(spec.columns) or all(fields):
                header_line = line
    raise ValueError(
        "no header like filename,class,xmin,ymin,xmax,ymax was found, and no row matches "
        "`labels.columns`"
    )


def iterate_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yields the line number and stripped fields of each row that is not empty or a comment."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            fields = [field.strip() for field in row]
            if any(fields) and not (fields[0].startswith("#") and not any(fields[1:])):
                yield reader.line_num, fields
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} is not CSV ({error})") from error


def _detect_csv(probe: FileProbe) -> Iterator[LabelOptions]:
    lines = probe.head.splitlines()[:_MAX_TITLE_ROWS]
    headers = (parse_header(re.split(f"[{DELIMITERS}]", line)) for line in lines)
    if columns := next(filter(None, headers), None):
        yield {} if "class" in columns else {"single_class": DEFAULT_CLASS_ID}
    rows = probe.rows
    if probe.lists_images and all(len(row) == 6 for row in rows) and has_corners(rows, 1):
        yield {"columns": ["image", "x0", "y0", "x1", "y1", "class"]}


CSV = TableFormat(read_csv, signature=Signature(TEXT_SUFFIXES, _detect_csv))
