"""The flags that name a command's data, and the columns of a table."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dreamer.data.dataset import Dataset
    from dreamer.envs.spaces import Spaces

COLUMNS = {
    "observations": "the columns with the readings",
    "actions": "those with the action that was taken after a row's readings",
    "rewards": "the one with the reward that this action earned",
    "episode": "the one that tells episodes apart",
    "time": "the one with each row's time, or a date and a time of day; a gap ends an episode",
    "known_ahead": "those that a forecast may be given, such as a tariff",
}
TIMEZONE = "the zone of times that have no offset, such as Europe/Berlin"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the columns of a table")
    for name, text in COLUMNS.items():
        group.add_argument(f"--{name}", nargs="+", metavar="COLUMN", help=text)
    group.add_argument("--timezone", help=TIMEZONE)


def open_data(data: str, flags: argparse.Namespace, spaces: "Spaces | None" = None, **options: object) -> "Dataset":
    """A table's columns are those that `flags` name, and else those that an agent with these `spaces` learned from."""
    from dreamer.data.dataset import Dataset

    known = spaces.reading.columns if spaces and Path(data).expanduser().is_file() else {}
    named = {name: value for name in (*COLUMNS, "timezone") if (value := getattr(flags, name, None))}
    return Dataset.open(data, **{**known, **named, **options})
