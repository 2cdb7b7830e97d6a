"""Text as an observation, such as MiniGrid's mission. Each word gets a slot, and fills it with the bits of its hash.

That needs no vocabulary, which spaces do not declare. Two given words get the same bits once in 15 million.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from dreamer.common.errors import UserError
from dreamer.common.shapes import Shape
from dreamer.envs.fields import Field
from dreamer.envs.nesting import Path

BITS, PRIME, MULTIPLIER = 24, 15_485_863, 9_570_789  # Stored weights depend on these.
USUAL_WORDS, MAX_WORDS = 32, 64


def is_text(space: spaces.Space) -> bool:
    return space.dtype is not None and space.dtype.kind == "U"


def word_slots(space: Any) -> int:
    """How many words the longest text has, as far as the space tells. BabyAI's allows any text."""
    words = USUAL_WORDS
    if isinstance(space, spaces.Text):
        words = (space.max_length + 1) // 2
    elif hasattr(space, "mission_func") and type(space).__name__ != "BabyAIMissionSpace":
        longest = (
            max(choices, key=lambda text: len(str(text).split())) for choices in space.ordered_placeholders or ()
        )
        words = len(space.mission_func(*longest).split())
    return min(max(words, 1), MAX_WORDS)


class TextField(Field):
    """The slots are filled from the last word backwards, since a sentence tends to end in its object.

    The last slot takes all the words that remain as one, so texts that are too long still differ.
    """

    def __init__(self, key: str, path: Path, space: Any) -> None:
        self.key, self.path, self.space, self.slots = key, path, space, word_slots(space)
        self.shape = Shape((self.slots * BITS,), "binary")

    def encode(self, observation: Any) -> np.ndarray:
        if not isinstance(text := self.value(observation), str):
            raise UserError(f"Observation {self.key} is {text!r:.80}, but its space declares text.")
        codes = np.zeros(self.slots, np.int64)
        for slot, word in enumerate(reversed(b" ".join(text.encode().split()).rsplit(None, self.slots - 1))):
            codes[slot] = int.from_bytes(word) * MULTIPLIER % PRIME
        return (codes[:, None] >> np.arange(BITS) & 1).astype(np.uint8).ravel()
