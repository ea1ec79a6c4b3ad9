"""Makes the content of small input files."""

import io
import zipfile
from xml.sax.saxutils import escape

import pyarrow as pa
from pyarrow import parquet


def as_parquet(**columns):
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


def feature(properties, at=(10.74, 59.91), kind="Point", **others):
    geometry = {"type": kind, "coordinates": at}
    return {"type": "Feature", "properties": properties, "geometry": geometry, **others}


def collection(*features):
    return {"type": "FeatureCollection", "features": features}


def as_workbook(**sheets):
    """OpenDocument, whose form is the shortest."""

    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{escape(value)}</text:p>'
        return f'<table:table-cell office:value-type="float" office:value="{value}">'

    def row(values):
        cells = "".join(f"{cell(value)}</table:table-cell>" for value in values)
        return f"<table:table-row>{cells}</table:table-row>"

    tables = (
        f'<table:table table:name="{title}">{"".join(map(row, rows))}</table:table>'
        for title, rows in sheets.items()
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f"<office:spreadsheet>{''.join(tables)}</office:spreadsheet>")
    return content.getvalue()
