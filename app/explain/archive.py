"""Numbers from a saved run whose measurement Heedmap no longer makes."""

from dataclasses import dataclass

from heedmap.runs.measurement import Measurement, require
from heedmap.runs.run import Run

Row = dict[str, str | int | float | bool | list[float] | None]


@dataclass(frozen=True)
class Archived(Measurement[tuple[Row, ...]]):
    title: str

    name = "archived"
    result_type = tuple[Row, ...]

    def validate(self, run: Run, result: tuple[Row, ...]) -> None:
        require(len({tuple(row) for row in result}) == 1, "its rows must have the same fields")


def archives(run: Run) -> dict[str, tuple[Row, ...]]:
    return {key.title: rows for key, rows in run.results.items() if isinstance(key, Archived)}
