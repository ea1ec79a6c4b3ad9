"""A bundle: a trained model's graphs, vocabulary and manifest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from wherenext.common.formats import Format, unchanged
from wherenext.domain.kinds import TaskName
from wherenext.ranking.vocabulary import Vocabulary

# A migration takes the manifest's fields and the other files, by name, and returns both.
BUNDLE_FORMAT: Format[tuple[dict[str, Any], dict[str, bytes]]] = Format(
    "a bundle",
    migrations=(unchanged,),  # to 2: a graph may take the crowd and interactions as inputs
)
DEFAULT_MODELS: dict[TaskName, str] = {"recommend": "caran", "suggest": "hca-rnn"}


class Manifest(BaseModel):
    format_version: int = Field(default_factory=lambda: BUNDLE_FORMAT.version)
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
