"""Regions of an image, and their wording in captions."""

from typing import NamedTuple

Point = tuple[float, float]  # as fractions of the width and height

# Position words are imprecise, so one counts as wrong only well outside its third.
_LOOSE_BOUNDS = ((0.0, 0.5), (0.25, 0.75), (0.5, 1.0))
_STRICT_BOUNDS = ((0.0, 0.25), (0.4, 0.6), (0.75, 1.0))
_ROWS = ("at the top", "in the center", "at the bottom")
_COLUMNS = ("on the left", "in the center", "on the right")


class GridRegion(NamedTuple):
    """A cell of a 3x3 grid. With `column` or `row` None, an entire row or column."""

    column: int | None
    row: int | None

    def may_contain(self, point: Point) -> bool:
        return self._contains(point, _LOOSE_BOUNDS)

    def certainly_contains(self, point: Point) -> bool:
        return self._contains(point, _STRICT_BOUNDS)

    def _contains(self, point: Point, bounds: tuple[tuple[float, float], ...]) -> bool:
        return all(
            third is None or bounds[third][0] <= value <= bounds[third][1]
            for third, value in zip(self, point, strict=True)
        )

    def __str__(self) -> str:
        if self.row is None or self.row == 1:
            return _COLUMNS[1 if self.column is None else self.column]
        if self.column is None or self.column == 1:
            return _ROWS[self.row]
        return (
            f"in the {'upper' if self.row == 0 else 'lower'} {'right' if self.column else 'left'}"
        )


def get_grid_cell(point: Point) -> GridRegion:
    return GridRegion(min(2, int(point[0] * 3)), min(2, int(point[1] * 3)))
