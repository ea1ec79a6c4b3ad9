import re
import unicodedata
import zlib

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


def version_1_fold(text):
    """Stored keys were made with this, and released bundles with `version_1_tokens`."""
    apostrophes = "['`´ʻʼ‘’′]"
    letters = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "&": " & "}
    letters |= {chr(code): chr(code + 0x60) for code in range(0x3041, 0x3097)}
    plain = unicodedata.normalize("NFKD", re.sub(apostrophes, "", text)).casefold()
    plain = re.sub("(?<=[a-zæø])[\u0300-\u036f]+", "", re.sub(apostrophes, "", plain))
    plain = unicodedata.normalize("NFC", plain).translate(str.maketrans(letters))
    plain = re.sub(r"[\s\x00-\x1f!\"(),\-./:;?\[\]_{|}«»–—“”、。〈-】〜・]+", " ", plain)
    return " ".join(plain.split() or text.split())


def version_1_tokens(key):
    pieces = key.split()[:6] + [f" {key} "[at : at + 3] for at in range(len(key))]
    return ([1 + zlib.crc32(piece.encode()) % 8191 for piece in pieces] + [0] * 24)[:24]


@given(
    st.text() | st.text(st.characters(max_codepoint=127)) | st.text("aÉ &'ﷺ㌖が\u0301", max_size=60)
)
def test_keys_and_tokens_are_those_that_were_stored(text):
    assert fold(text) == version_1_fold(text)
    assert tokens(fold(text)) == version_1_tokens(fold(text))


def test_every_ascii_character_folds_as_it_was_stored():
    for text in (form.format(chr(code)) for code in range(128) for form in ("{0}", "A{0}b {0}{0}")):
        assert fold(text) == version_1_fold(text)
