import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest

from wherenext.domain.window import user_hash
from wherenext.models.data.timeline import Split
from wherenext.models.recommend.task import RecommendTask
from wherenext.models.training import loop
from wherenext.models.training.pipeline import train
from wherenext.models.training.task import parse_spec
from wherenext.ranking.vocabulary import Vocabulary


def test_the_vocabulary_budget_keeps_the_recently_active(city):
    check_ins = {"then": city.check_ins["user-1"][:8], "now": city.check_ins["user-1"][-6:]}
    task = RecommendTask(
        replace(city, check_ins=check_ins), Split(shares=(1, 1)), Vocabulary({}, limit=1)
    )
    assert task.timeline.vocabulary.names["users"] == [user_hash("now").hex()]
    assert task.timeline.vocabulary.size("places") == 2


def test_the_time_budget_compresses_the_schedule(city, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    task = RecommendTask(city, Split(), Vocabulary({}))
    train(task, parse_spec("caran:seconds=20", task.models), seed=0)
    assert next(ticks) == pytest.approx(21, abs=1), "a second a step, of 800 planned"
