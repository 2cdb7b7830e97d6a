"""Text as an observation."""

import json

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, Text

from dreamer import UserError
from dreamer.envs.spaces import Spaces
from dreamer.envs.text import BITS
from tests.envs.scripted import Scripted, opened

SPACE = Dict(x=Discrete(2), say=Text(15))  # It has room for 8 words.


def reader(**overrides):
    return opened(Scripted(SPACE, first={"x": 0, "say": ""}), **overrides).spaces


def slots(text, spaces=None):
    return (spaces or reader()).observation.encode({"x": 0, "say": text})["say"].reshape(-1, BITS)


def test_each_word_has_its_slot_so_order_counts():
    one, swapped = slots("the red ball next to the blue key"), slots("the blue key next to the red ball")
    assert np.array_equal(one[[5, 6, 2, 3, 4, 0, 1, 7]], swapped) and len(np.unique(one, axis=0)) == 7
    short = slots(" blue \t key\n")
    assert np.array_equal(short[:2], one[:2]) and not short[2:].any() and not slots("").any()


def test_texts_that_are_too_long_still_differ():
    assert not np.array_equal(*(slots(f"{colour} ball 1 2 3 4 5 6 7 8") for colour in ("red", "blue")))


def test_stored_spaces_give_the_bits_that_stored_weights_expect():
    stored = Spaces.from_json(json.loads(json.dumps(reader().to_json())))
    assert stored.matches(reader())
    assert (slots("red ball", stored)[:2] @ 2 ** np.arange(BITS)).tolist() == [13939931, 8779209]


def test_text_can_be_left_out_and_stays_so_where_it_was_stored_so():
    data = reader().to_json()
    data["observation"]["dict"] = [
        [k, {"ignored": "Text"} if k == "say" else v] for k, v in data["observation"]["dict"]
    ]
    stored = Spaces.from_json(data)
    assert list(stored.shapes) == ["x"] and Spaces.from_json(stored.to_json()).matches(stored)
    for overrides in ({"read_text": False}, {"observation_kinds.say": "ignore"}):
        assert reader(**overrides).matches(stored)


def test_mistakes_name_the_key():
    with pytest.raises(UserError, match="say is 3, but its space declares text"):
        slots(3)
    with pytest.raises(UserError, match="say is text"):
        reader(**{"observation_kinds.say": "pixels"})
