"""Declaring settings: typed, with their ranges, beside the part that reads them."""

import copy
import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

from dreamer.config.arguments import freeze
from dreamer.config.ranges import ANY, Range
from dreamer.config.values import Config, convert


class When(NamedTuple):
    """The runs in which a setting has an effect."""

    text: str  # It completes "The setting is for ...".
    holds: Callable[[Config], bool]


@dataclasses.dataclass(frozen=True)
class Setting:
    default: Any
    help: str = ""
    allowed: Range = ANY
    operational: bool = False
    when: tuple[When, ...] = ()
    hidden: bool = False
    entries: Any = None

    def parse(self, value: Any) -> Any:
        """What a user typed, in this setting's type and standard spelling. A ValueError says what was expected."""
        example = self.default if self.entries is None else self.entries
        if example is object:
            return freeze(value)
        if isinstance(example, tuple):
            items = parsed = tuple(map(self.allowed.spell, convert(value, example)))
        else:
            single = not isinstance(value, list | tuple | dict | None)
            parsed = convert(self.allowed.spell(value) if single else value, example)
            items = (parsed,)
        if not all(map(self.allowed.holds, items)):
            raise ValueError(self.allowed.text)
        return parsed


def setting(
    default: Any,
    help: str = "",
    allowed: Range = ANY,
    *,
    operational: bool = False,
    when: When | None = None,
    hidden: bool = False,
    entries: Any = None,
) -> Any:
    """Declare a setting. Its `default` fixes its type, and a `Settings` object as the default makes it a section.

    An `operational` setting leaves learning alone, so it may change when a run resumes. `when` says in which runs the
    setting has an effect. A `hidden` one is stored with a run, and left out of the help.
    With `entries`, it is a dict whose keys the user chooses, and whose values have the type of `entries`.
    """
    if isinstance(default, dict) != (entries is not None):
        raise TypeError("A dict as the default and `entries` go together, as in setting({}, entries=1.0).")
    default = tuple(default) if isinstance(default, list) else default
    return Setting(default, help, allowed, operational, (when,) if when else (), hidden, entries)


class Settings:
    """An immutable group of settings. A subclass declares each with `setting`:

        class LstmSettings(Settings, section="lstm"):
            forget_bias: float = setting(1.0, "added to the forget gate", NON_NEGATIVE)

    That makes the flag `--lstm.forget_bias`, and `LstmSettings.of(config).forget_bias` is its value.
    """

    _fields: ClassVar[dict[str, Setting]] = {}
    _prefix: ClassVar[str] = ""
    _when: ClassVar[tuple[When, ...]] = ()

    def __init_subclass__(cls, section: str | None = None, when: When | None = None) -> None:
        cls._fields = cls._fields | {name: field for name, field in vars(cls).items() if isinstance(field, Setting)}
        if taken := cls._fields.keys() & vars(Settings).keys():
            raise TypeError(f"A setting cannot be named {taken.pop()}, which is a method of Settings.")
        cls._prefix = cls._prefix if section is None else f"{section}."
        cls._when = (when,) if when else cls._when

    def __init__(self, **values: Any) -> None:
        if unknown := values.keys() - self._fields.keys():
            raise TypeError(f"{type(self).__name__} has no setting {', '.join(sorted(unknown))}.")
        vars(self).update({name: field.default for name, field in self._fields.items()} | values)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("Settings are immutable.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        """These settings with the values of a run's config. Those that it lacks keep their defaults."""
        return cls()._filled(config, cls._prefix)

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        """Each setting by its dotted key."""
        return dict(cls()._declarations(cls._prefix, cls._when))

    def adjusted(self, config: Config, chosen: Collection[str]) -> dict[str, Any]:
        """Changes to `config` that these settings imply, by dotted key. They are made before any `check`.

        `chosen` are the keys that the user has set: by a flag, an override or a preset of their own.
        """
        return {}

    def check(self, config: Config) -> None:
        """Raise a UserError if these settings contradict each other, or others of the run's `config`."""

    def _check_with_sections(self, config: Config) -> None:
        for value in vars(self).values():
            if isinstance(value, Settings):
                value._check_with_sections(config)
        self.check(config)

    def _filled(self, config: Mapping[str, Any], prefix: str) -> Self:
        filled = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Settings):
                vars(filled)[name] = value._filled(config, f"{prefix}{name}.")
            elif self._fields[name].entries is not None:
                vars(filled)[name] = value | dict(Config(config).section(prefix + name))
            else:
                vars(filled)[name] = config.get(prefix + name, value)
        return filled

    def _declarations(self, prefix: str, when: tuple[When, ...]) -> Iterator[tuple[str, Setting]]:
        for name, field in self._fields.items():
            value = getattr(self, name)
            if isinstance(value, Settings):
                yield from value._declarations(f"{prefix}{name}.", when + field.when)
            else:
                yield prefix + name, dataclasses.replace(field, default=value, when=when + field.when)


def check_group(group: type[Settings], config: Config) -> None:
    """Run the `check` of a group and of each of its sections."""
    group.of(config)._check_with_sections(config)


def defaults_of(declared: Mapping[str, Setting]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, field in declared.items():
        if field.entries is not None:
            values |= {f"{key}.{name}": value for name, value in field.default.items()}
        else:
            values[key] = field.default
    return values


def find_setting(key: str, declared: Mapping[str, Setting]) -> Setting | None:
    """The declaration of `key`, or of the dict that it is an entry of."""
    if key in declared:
        return declared[key] if declared[key].entries is None else None
    while key := key.rpartition(".")[0]:
        if key in declared and declared[key].entries is not None:
            return declared[key]
    return None
