"""This module reads a sheet of an Excel or OpenDocument workbook as the user sees it."""

import re
import zipfile

from calibrant.columns.cells import cell_text
from calibrant.data.files import ZIP, File, check_expansion, starts_with
from calibrant.data.layout import Row
from calibrant.errors import InputError, counted, listing, suggestion

_UNREAD = {
    "formula": (
        # A formula whose result is empty text has the type "str".
        rb'<c (?![^>]*"str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>',
        "with no saved value, read as blank. Open it in a spreadsheet program and save it.",
    ),
    "merged cell": (
        rb'number-rows-spanned="(?!1")',
        "whose lower rows are read as blank. Save it as .xlsx to have them filled.",
    ),
}


def is_workbook(path: File) -> bool:
    """Tell whether a file is a workbook, and refuse one that expands too far."""
    with path.open("rb", buffering=0) as file:
        if not (starts_with(path, ZIP) and zipfile.is_zipfile(file)):
            return starts_with(path, b"\xd0\xcf\x11\xe0")
        archive = zipfile.ZipFile(file)
    check_expansion(path, sum(member.file_size for member in archive.infolist()))
    return bool({"[Content_Types].xml", "content.xml"} & set(archive.namelist()))


def read_sheet(path: File, name: str | None, notes: list[str]) -> tuple[str, list[Row]]:
    """Give a sheet's name and rows. By default it is the visible one with the most cells."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if name is not None and name not in book.sheet_names:
            raise InputError(f"{path} has no sheet {name!r}. {suggestion(name, book.sheet_names)}")
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = map(book.get_sheet_by_name, [name] if name else shown or book.sheet_names)
        sheet = max(sheets, key=lambda each: each.height * each.width)
        notes += _unread(path)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from None
    if not name and (others := [each for each in book.sheet_names if each != sheet.name]):
        notes.append(f"Read the sheet {sheet.name!r}, not {listing(others)} (data.sheet decides).")
    rows = [[cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    merged = sheet.merged_cell_ranges or ()
    for (top, column), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    if merged:
        notes.append(
            f"The sheet has {counted(len(merged), 'merged cell')}, "
            "whose value is read in each of its rows, in its first column."
        )
    margin = sheet.start[1] if sheet.start else 0
    return sheet.name, [row[margin:] for row in rows]


def _unread(path: File) -> list[str]:
    """Name the blanks that the user would not expect, and that calamine does not report."""
    if not starts_with(path, ZIP):
        return []
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        names = [n for n in archive.namelist() if "worksheets/" in n or n == "content.xml"]
        sheets = b"".join(map(archive.read, names))
    return [
        f"The workbook has {counted(found, noun)} {remark}"
        for noun, (pattern, remark) in _UNREAD.items()
        if (found := len(re.findall(pattern, sheets)))
    ]
