import pytest

from rehear.music.lookalikes import described_artist, resembled_artist

LISTENED = ["Velvet Harbour", "Velvet Harbour Lights Orchestra Trio", "Ash", "The Moths"]


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("Velvet Harbour II", "Velvet Harbour"),
        ("Moth", "The Moths"),
        ("moths", None),
        ("Ashes", None),
        ("Velvet Garden", None),
    ],
)
def test_a_name_that_holds_or_is_held_in_a_listened_one(name, found):
    assert resembled_artist(name, LISTENED) == found


@pytest.mark.parametrize(
    ("name", "reasoning", "found"),
    [
        ("Velvet Garden", "Velvet Harbour's dream pop is hazy, and it's slow.", "Velvet Harbour"),
        ("Velvet Garden", "Velvet Garden recall Velvet Harbour.", None),
        ("Velvet Garden", 'Their song "Velvet Harbour" is hazy.', None),
        ("Velvet Garden", "Their song 'Velvet Harbour' is hazy.", None),
        ("Velvet Garden", "Like Velvet Harbour Lights Orchestra Trio.", None),
        ("Velvet Garden", "Velvet harbours of sound.", None),
        ("Velvet Garden Party", "For fans of Velvet Harbour.", None),
        ("Velvet", "For fans of Velvet Harbour.", None),
        ("Paper Garden", "For fans of Velvet Harbour.", None),
    ],
)
def test_reasoning_that_describes_a_listened_artist_of_a_similar_name(name, reasoning, found):
    assert described_artist(name, reasoning, LISTENED) == found
