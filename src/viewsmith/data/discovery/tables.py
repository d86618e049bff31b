"""Parses a CSV table of file names with labels, splits and groups, in the dialects that spreadsheets save."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from viewsmith.configuration.dataset import ColumnsConfig
from viewsmith.core.errors import UserError, format_suggestion
from viewsmith.core.files import read_limited_bytes
from viewsmith.data.discovery.listing import normalize_unicode

MAX_TABLE_BYTES = 500_000_000
HEADER_SEARCH_ROW_COUNT = 20
# The recognized headings per role, in lower case and without punctuation. Of several file columns, the one
# that comes first here is used.
HEADINGS_BY_ROLE = {
    "file": (
        *("file", "filename", "filepath", "path", "imagepath", "imagefile", "imagename"),
        *("image", "imageid", "name", "id"),
    ),
    "label": ("label", "labels", "class", "classname", "category", "target"),
    "split": ("split", "set", "subset", "partition"),
    "group": ("group", "groupid", "patient", "patientid", "subject", "subjectid"),
}
# If a table has none of the group headings above, the first of these that it has gives the groups.
FALLBACK_GROUP_HEADINGS = ("participantid", "personid", "caseid", "lesionid", "slideid", "videoid", "trackid")


@dataclass(frozen=True)
class LabelTable:
    """A table whose header has been located.

    Attributes:
        path: Path of the file.
        text: The file's content.
        delimiter: The character that separates cells.
        header_row_index: The index of the header row, which may follow a title.
        header: The cells of the header row.
        column_indices: The column index by role: `file`, and optionally `label`, `split` and `group`.
    """

    path: Path
    text: str
    delimiter: str
    header_row_index: int
    header: list[str]
    column_indices: dict[str, int]

    @property
    def unused_headings(self) -> list[str]:
        """The headings of the columns that have no role."""
        used_indices = self.column_indices.values()
        return [heading for index, heading in enumerate(self.header) if heading and index not in used_indices]

    def iterate_rows(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Iterates over the rows below the header, skipping empty rows and repeated headers.

        Yields:
            The row's location for error messages, and its cells by role.

        Raises:
            UserError: If a row has more cells than the header, or a cell contains a line break.
        """
        numbered_rows = enumerate(_parse_rows(self.text, self.delimiter, self.path), 1)
        for row_number, cells in islice(numbered_rows, self.header_row_index + 1, None):
            location = f"Row {row_number} of {self.path}"
            if any(cells[len(self.header) :]):
                raise UserError(
                    f"{location} has more cells than the header. "
                    f'Put quotes around a value that contains "{self.delimiter}".'
                )
            if any(cells) and cells[: len(self.header)] != self.header:
                row = {
                    role: cells[index] if index < len(cells) else ""
                    for role, index in self.column_indices.items()
                }
                if any("\n" in value or "\r" in value for value in row.values()):
                    raise UserError(
                        f"{location} has a line break in a cell, or a quote that is never closed."
                    )
                yield location, row


def read_label_table(path: Path, columns: ColumnsConfig) -> LabelTable:
    """Reads a table and detects its delimiter, its header row and the roles of its columns.

    Args:
        path: Path of the UTF-8 file, separated by commas, semicolons or tabs.
        columns: The headings that the config sets. They take precedence over `HEADINGS_BY_ROLE`.

    Raises:
        UserError: If the file cannot be read, a required column is missing, or two columns have one role.
    """
    try:
        text = normalize_unicode(read_limited_bytes(path, MAX_TABLE_BYTES, "table").decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    headings_by_role = HEADINGS_BY_ROLE | {
        role: (_normalize_heading(heading),) for role, heading in columns if heading
    }
    header_candidates = [
        (delimiter, row_index, cells)
        for delimiter in ",;\t"
        for row_index, cells in enumerate(islice(_parse_rows(text, delimiter, path), HEADER_SEARCH_ROW_COUNT))
        if set(map(_normalize_heading, cells)) & set(headings_by_role["file"])
    ]
    if not header_candidates:
        raise UserError(
            f'{path} has no column headed "{columns.file or "file"}". Add a first row such as `file,label`, '
            "or name its columns in `columns:`. If it contains no labels, move it elsewhere."
        )
    # A title above the header may be a word such as "Image", so the first row with several cells is used.
    delimiter, row_index, header = max(
        header_candidates, key=lambda candidate: (sum(map(bool, candidate[2])) > 1, -candidate[1])
    )
    column_indices = _find_column_indices(header, headings_by_role, columns, path)
    return LabelTable(path, text, delimiter, row_index, header, column_indices)


def _find_column_indices(
    header: list[str], headings_by_role: dict[str, tuple[str, ...]], columns: ColumnsConfig, path: Path
) -> dict[str, int]:
    """Assigns at most one column to each role, starting with the roles that the config sets."""
    column_indices: dict[str, int] = {}
    for role in sorted(headings_by_role, key=lambda role: not getattr(columns, role)):
        matching_indices = [
            index
            for heading in headings_by_role[role]
            for index, cell in enumerate(header)
            if _normalize_heading(cell) == heading and index not in column_indices.values()
        ]
        if len(matching_indices) > 1 and role != "file":
            first_heading, second_heading = (header[index] for index in matching_indices[:2])
            raise UserError(
                f'{path} has the columns "{first_heading}" and "{second_heading}". '
                f"Select one with `columns: {{{role}: ...}}`."
            )
        if matching_indices:
            column_indices[role] = matching_indices[0]
        elif getattr(columns, role) or role == "file":
            required_heading = getattr(columns, role) or role
            suggestion = format_suggestion(required_heading, filter(None, header))
            raise UserError(f'{path} has no column "{required_heading}" {suggestion}.')
    unused_indices = {
        _normalize_heading(cell): index
        for index, cell in enumerate(header)
        if index not in column_indices.values()
    }
    for heading in FALLBACK_GROUP_HEADINGS:
        if heading in unused_indices:
            column_indices.setdefault("group", unused_indices[heading])
    return column_indices


def _normalize_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _parse_rows(text: str, delimiter: str, path: Path) -> Iterator[list[str]]:
    try:
        for cells in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True):
            yield [cell.strip() for cell in cells]
    except csv.Error as error:
        raise UserError(f"Cannot read {path}: {error}. Look for a quote that is never closed.") from None
