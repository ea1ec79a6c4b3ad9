import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherenext.domain.text import (
    LATER_WORD,
    NO_MATCH,
    START,
    TYPO,
    fold,
    fold_prefix,
    match,
    tokens,
)


@pytest.mark.parametrize(
    ("name", "typed", "kind"),
    [
        ("McDonald’s", "mcdonalds", START),
        ("Café Noir", "CAFE", START),
        ("Cafe Noir", "café n", START),
        ("Łódź Straße", "lodz strasse", START),
        ("Starbucks", "ＳＴＡＲ", START),
        ("スターバックス", "ｽﾀｰﾊﾞ", START),
        ("スターバックス", "すたーば", START),
        ("Barnes&Noble", "barnes & n", START),
        ("Grand Central Terminal", "central", LATER_WORD),
        ("Verrazano-Narrows Bridge", "narrows b", LATER_WORD),
        ("上島珈琲店", "珈琲", LATER_WORD),
        ("北京烤鸭店", "烤鸭", LATER_WORD),
        ("喫茶ABC", "abc", LATER_WORD),
        ("Starbucks", "strab", TYPO),
        ("Starbucks", "stsrb", TYPO),
        ("Starbucks", "tarbu", TYPO),
        ("Starbucks", "xstar", TYPO),
        ("Grand Central Terminal", "centrl", TYPO),
        ("Starbucks", "strbcks", NO_MATCH),
        ("Starbucks", "bucks", NO_MATCH),
    ],
)
def test_kinds_of_match(name, typed, kind):
    assert match(fold(name), fold_prefix(typed), with_typos=True) == kind


@pytest.mark.parametrize(
    ("name", "typed"), [("パン", "ハ"), ("ハム", "パ"), ("Йога", "и"), ("Barn", "bar ")]
)
def test_what_is_another_letter_or_word_does_not_match(name, typed):
    assert match(fold(name), fold_prefix(typed), with_typos=False) == NO_MATCH


@given(st.text(max_size=30))
def test_folding_twice_changes_nothing(text):
    assert fold(fold(text)) == fold(text)


def test_a_misspelling_shares_tokens_with_the_right_word():
    right, wrong, other = (set(tokens(key)) - {0} for key in ("restaurant", "restarant", "museum"))
    assert len(right & wrong) >= 6 and not right & other
