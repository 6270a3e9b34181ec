"""A sheet of an Excel or OpenDocument workbook as the user sees it."""

import posixpath
import re
import zipfile
from functools import reduce
from xml.etree.ElementTree import fromstring
from xml.sax.saxutils import quoteattr

import pandas as pd

from calibrant.columns.cells import cell_text
from calibrant.config import DataConfig
from calibrant.data.files import ZIP, File, check_expansion, starts_with
from calibrant.data.layout import Row
from calibrant.errors import InputError, counted, listing, suggestion

_BOOK_PARTS = ("workbook.xml", "_rels/workbook.xml.rels")
_SHEET_ROWS = 2**20
_UNSAVED = "\x00formula in "
_ODD_CELL = re.compile(
    # A formula whose result is empty text has the type "str".
    r'<c (?=[^>]*\br="([A-Z]{1,3})(\d+)")(?![^>]*"str")(?:[^>]*t="e"[^>]*>.*?<v>([^<]*)</v>'
    r"|[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>)"
)
"""An error, or a formula with no saved value. Calamine reads both as empty cells."""


def is_workbook(path: File) -> bool:
    """Tell whether a file is a workbook, and refuse one that expands too far."""
    with path.open("rb", buffering=0) as file:
        if not (starts_with(path, ZIP) and zipfile.is_zipfile(file)):
            return starts_with(path, b"\xd0\xcf\x11\xe0")
        archive = zipfile.ZipFile(file)
    check_expansion(path, sum(member.file_size for member in archive.infolist()))
    return bool({"[Content_Types].xml", "content.xml"} & set(archive.namelist()))


def read_sheet(path: File, options: DataConfig, notes: list[str]) -> tuple[str, list[Row]]:
    """Give a sheet's name and rows. By default it is the visible one with the most filled cells."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    name = options.sheet
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if name is not None and name not in book.sheet_names:
            raise InputError(f"{path} has no sheet {name!r}. {suggestion(name, book.sheet_names)}")
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = map(book.get_sheet_by_name, [name] if name else shown or book.sheet_names)
        sheet = max(sheets, key=lambda each: sum(len(r) - r.count("") for r in each.to_python()))
        markup = _markup(path, sheet.name)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from None
    if not name and (others := [each for each in book.sheet_names if each != sheet.name]):
        notes.append(f"Read the sheet {sheet.name!r}, not {listing(others)} (data.sheet decides).")
    if re.search('number-rows-spanned="(?!1")', markup):
        raise InputError(f"{path} has cells that are merged down. Unmerge them, or save as .xlsx.")
    mark, cells = options.decimal or ".", sheet.to_python(skip_empty_area=False)
    rows = [[_text(cell, mark) for cell in row] for row in cells]
    _add_odd_cells(rows, markup)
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


def _text(cell: object, mark: str) -> str:
    """Write a cell. A number is never written like 1.234, which could be taken for 1234."""
    text = cell_text(cell)
    if not isinstance(cell, float):
        return text
    return text.replace(".", mark) + "0" * (text[-4:-3] == "." and 1 <= abs(cell) < 1000)


def refuse_unsaved(frame: pd.DataFrame, origin: str) -> None:
    """Refuse a formula that no spreadsheet program has worked out."""
    for name, cells in frame.items():
        if len(found := cells[cells.str.startswith(_UNSAVED)]):
            raise InputError(
                f"{origin}, cell {found.iloc[0].removeprefix(_UNSAVED)}: column {name!r} has a "
                f"formula with no saved value ({counted(len(found), 'such row')}). Open the file "
                "in a spreadsheet program and save it, or list the column in data.drop."
            )


def _add_odd_cells(rows: list[Row], markup: str) -> None:
    """Write each error into its cell, and a sign into that of each formula with no value."""
    for letters, number, error in _ODD_CELL.findall(markup):
        column = reduce(lambda before, letter: 26 * before + ord(letter) - 64, letters, 0)
        rows += [[] for _ in range(min(int(number), _SHEET_ROWS) - len(rows))]
        for row in rows[int(number) - 1 : int(number)]:
            row += [""] * (column - len(row))
            row[column - 1] = error or _UNSAVED + letters + number
    width = max(map(len, rows), default=0)
    for row in rows:
        row += [""] * (width - len(row))


def _markup(path: File, sheet: str) -> str:
    """Give the XML of one sheet, for what calamine does not report."""
    if not starts_with(path, ZIP):
        return ""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        if "content.xml" in archive.namelist():
            tables = archive.read("content.xml").decode().split("<table:table ")
            return "".join(each for each in tables if f"table:name={quoteattr(sheet)}" in each)
        if "xl/workbook.xml" not in archive.namelist():
            return ""
        book, links = (fromstring(archive.read(f"xl/{name}")) for name in _BOOK_PARTS)
        keys = next(e for e in book.iterfind(".//{*}sheet") if e.get("name") == sheet).attrib
        key = next(value for name, value in keys.items() if name.endswith("}id"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        return archive.read(posixpath.join("/xl", target)[1:]).decode()
