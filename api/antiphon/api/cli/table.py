"""Prints records in columns."""

from collections.abc import Mapping, Sequence


def print_table(records: Sequence[Mapping[str, object]], *columns: str) -> None:
    rows = [[column.replace("_", " ").upper() for column in columns]]
    rows += [[_cell(record.get(column)) for column in columns] for record in records]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else str(value)
