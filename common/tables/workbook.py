"""Read one sheet of a spreadsheet as rows of text."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from hushkit.common.errors import UsageError
from hushkit.common.tables.layout import Row, folded
from hushkit.common.tables.unpacking import check_growth

_VISIBLE = SheetVisibleEnum.Visible


def read_sheet(path: Path, name: str | None) -> Iterator[Row]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_growth(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as stream:
            sheet = _choose_sheet(CalamineWorkbook.from_filelike(stream), name)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UsageError(f"it is not a readable spreadsheet: {error}") from error
    for line, cells in enumerate(sheet.iter_rows(), 1):
        # One stray cell far down a sheet makes a million blank rows.
        is_blank = cells.count("") == len(cells)
        yield Row(line, [] if is_blank else [_as_text(cell) for cell in cells])


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if (folded(sheet.name) == folded(wanted) if wanted else sheet.visible == _VISIBLE)
    ]
    filled = [sheet for sheet in map(workbook.get_sheet_by_name, names) if sheet.start is not None]
    if len(filled) == 1:
        return filled[0]
    raise UsageError(
        f"it has {len(filled)} sheets with data" + (f" named {wanted!r}" if wanted else ""),
        hint=f"Choose with --read sheet=NAME from: {', '.join(workbook.sheet_names)}.",
    )


def _as_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # A spreadsheet shows 15 digits; the rest is the noise of binary fractions.
    return str(int(cell)) if cell.is_integer() and abs(cell) < 2**63 else f"{cell:.15g}"
