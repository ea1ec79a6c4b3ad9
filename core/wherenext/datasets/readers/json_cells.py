"""Lists and maps as JSON text, which is how a place's row holds them."""

import json
from collections.abc import Mapping

import polars as pl

NO_TEXT = pl.lit(None, pl.String)
dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def as_json(values: pl.Expr) -> pl.Expr:
    text = pl.struct(v=values).struct.json_encode()
    inner = text.str.strip_prefix('{"v":').str.strip_suffix("}")
    return pl.when(inner.is_in(["null", "[]", "{}"]).not_()).then(inner)


def list_of(texts: pl.Expr) -> pl.Expr:
    """From JSON that is known to be a list of texts. A null is an empty list."""
    return texts.fill_null("[]").str.json_decode(pl.List(pl.String))


def json_list(*parts: pl.Expr, without: pl.Expr = NO_TEXT) -> pl.Expr:
    """The distinct texts of several texts and lists, in order."""
    # `without` goes first, so that its repeats fall to `unique`, and is then cut off.
    texts = pl.concat_list(without.fill_null(""), *parts).list.drop_nulls()
    return as_json(texts.list.unique(maintain_order=True).list.slice(1))


def json_map(entries: Mapping[str, pl.Expr], more: pl.Expr = NO_TEXT) -> pl.Expr:
    """The entries that are not null, and then those of the JSON object `more`."""
    pairs = [pl.lit(f"{dumps(key)}:") + as_json(value) for key, value in sorted(entries.items())]
    inner = more.str.strip_prefix("{").str.strip_suffix("}")
    joined = pl.concat_str(*pairs, inner, separator=",", ignore_nulls=True)
    return pl.when(joined != "").then("{" + joined + "}")
