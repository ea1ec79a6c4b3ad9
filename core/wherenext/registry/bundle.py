"""A bundle: a trained model's graphs, vocabulary and manifest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from wherenext.ranking.vocabulary import Vocabulary

FORMAT_VERSION = 1
TaskName = Literal["recommend", "suggest"]
DEFAULT_MODELS: dict[TaskName, str] = {"recommend": "caran", "suggest": "hca-rnn"}


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    task: TaskName
    model: str
    version: str = ""
    created_micros: int = 0
    data: str  # the name of what it was trained on
    held_out_from_micros: int  # `metrics` are of the events from here on, before it learnt them
    trained_through_micros: int  # the newest event that it has learnt
    deletions_through_micros: int = 0  # a user deleted after this may still be in it
    settings: dict[str, Any]
    metrics: dict[str, float]
    checksums: dict[str, str] = {}  # SHA-256, by file name


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    vocabulary: Vocabulary
    graphs: Mapping[str, bytes]  # ONNX, by name
