import pytest

from ringkas.text.morphology import base_form


@pytest.mark.parametrize(
    ("language", "inflected", "expected"),
    [
        ("ru", "Сергея Лаврова", "Сергей Лавров"),
        ("ru", "Марией Захаровой", "Мария Захарова"),
        ("ru", "Владимиру Петрову", "Владимир Петров"),
        ("ru", "Кубка мира", "Кубок мира"),
        ("ru", "Северной Ирландии", "Северная Ирландия"),
        ("ru", "Олимпийских играх", "Олимпийские игры"),
        ("ru", "Камеруне", "Камерун"),
        ("ru", "МИД", "МИД"),
        ("ru", "Telegram", "Telegram"),
        ("ru", "быстро идти", "быстро идти"),
        ("uk", "Львові", "Львові"),
    ],
)
def test_a_phrase_is_put_into_the_nominative(language, inflected, expected):
    assert " ".join(base_form(inflected.split(), language)) == expected
