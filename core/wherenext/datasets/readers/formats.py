"""Opens any supported file as tables of text."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from json import JSONDecodeError
from pathlib import Path

from polars.exceptions import PolarsError

from wherenext.datasets.readers.columns import Layout
from wherenext.datasets.readers.delimited import Delimited
from wherenext.datasets.readers.objects import Objects
from wherenext.datasets.readers.table import Table
from wherenext.datasets.readers.workbook import read_sheets
from wherenext.errors import InvalidInput

_LINES = (".jsonl", ".ndjson", ".geojsonl", ".geojsonseq", ".geojsons")
_DOCUMENTS = (".json", ".geojson")
_PARQUET = (".parquet", ".geoparquet")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", *_LINES, *_DOCUMENTS, *_PARQUET, *_WORKBOOKS)
_UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    RecursionError,
    zlib.error,
    NotImplementedError,
    PolarsError,
)


def open_tables(path: Path, layout: Layout) -> Sequence[Table]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with naming_errors(str(path), layout):
        if suffix in _WORKBOOKS:
            return read_sheets(path, layout)
        if suffix in _PARQUET:
            from wherenext.datasets.readers.parquet import Parquet  # slow to import

            return [Parquet(path)]
        if suffix in _LINES + _DOCUMENTS:
            return [Objects(path, layout, is_lines=suffix in _LINES)]
        return [Delimited(path, layout)]


@contextmanager
def naming_errors(name: str, layout: Layout) -> Iterator[None]:
    """For what stops a whole file from being read."""
    try:
        yield
    except UnicodeError:
        raise InvalidInput(
            f"{name} is not {layout.encoding.removesuffix('-sig').upper()} text: save it as UTF-8, "
            "or use `wherenext convert --encoding`"
        ) from None
    except JSONDecodeError as error:
        raise InvalidInput(f"{name} is not JSON: {error}") from None
    except (InvalidInput, *_UNREADABLE) as error:
        raise InvalidInput(f"{name}: {error}") from None
