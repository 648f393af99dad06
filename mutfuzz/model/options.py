"""The declaration of an option. Flags, YAML keys, stored records, signatures and reductions derive from it."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, overload

from pydantic import TypeAdapter, ValidationError

from mutfuzz.support.errors import MutfuzzError, unknown

T = TypeVar("T")


@dataclass(frozen=True)
class Option(Generic[T]):
    """Its type is that of `default`: a switch, a number, a text, or a tuple of texts that belong together."""

    name: str
    default: T  # what users get, and so what reduction moves toward
    help: str
    flag: str = ""  # if it is not the name
    values: range | None = None  # the valid numbers
    names: tuple[str, ...] = ()  # the valid texts
    routes: tuple[str, ...] = ()  # if it means something on these alone
    adds: bool = False  # a switch that asks for more tests, besides those without it
    quick: T | None = None  # a value that saves time, and is used wherever a failure does not depend on it
    need: Callable[[T], str] | None = None  # names another value than the default in a signature
    plain: str = ""  # describes the default, as in "passes with static shapes"
    parse: Callable[[T], T] | None = None  # spells equal values alike, and raises MutfuzzError for a bad one
    disables: bool = False  # its values are the `names` of optional steps to leave out
    is_costly: bool = False  # it slows every test, so reduction tries its default first
    poisons: bool = False  # a switch with which memory that nothing wrote always spoils a result
    is_local: bool = False  # it is about this machine: a command takes one value, and none is stored
    is_derived: bool = False  # it follows from the value of another, and has no flag or key of its own

    @overload
    def __get__(self, config: None, _: type) -> Self: ...
    @overload
    def __get__(self, config: object, _: type) -> T: ...
    def __get__(self, config: Any, _: type) -> "Self | T":
        return self if config is None else config[self]

    @property
    def spelling(self) -> str:
        return self.flag or f"--{self.name.replace('_', '-')}"

    def checked(self, value: Any) -> T:
        if isinstance(self.default, tuple) and isinstance(value, list | tuple):
            value = tuple(map(str, value))
        if isinstance(self.default, int) and type(value) is not type(
            self.default
        ):  # "2" and 2.0 are 2, and "no" is False
            with contextlib.suppress(ValidationError):
                value = TypeAdapter(type(self.default)).validate_python(value)
        if type(value) is not type(self.default):
            raise MutfuzzError(f"{self.spelling}: expected a value such as {self.default!r}, not {value!r}")
        if self.values is not None and value not in self.values:
            first, last = self.values[0], self.values[-1]
            raise MutfuzzError(f"{self.spelling}: unknown value {value!r}; values go from {first} to {last}")
        for item in value if isinstance(value, tuple) else (value,):
            if self.names and item not in self.names:
                raise MutfuzzError(f"{self.spelling}: {unknown('value', item, self.names)}")
        return self.parse(value) if self.parse else value


def words(flag: str, value: object) -> list[str]:
    """A value on the command line."""
    if isinstance(value, bool):
        return [flag if value else f"--no-{flag.removeprefix('--')}"]
    return [word for item in (value if isinstance(value, tuple) else (value,)) for word in (flag, str(item))]
