"""Finding the folders that each add one thing of a kind, such as a target or a dialect."""

import functools
import importlib
import os
import pkgutil
from pathlib import Path
from typing import Generic, TypeVar

from mutfuzz.support.errors import MutfuzzError, brief

T = TypeVar("T")


class Plugins(Generic[T]):
    """The subfolders of the package `home`, and the packages that the environment `variable` lists with commas.

    Each has a module named `module` that holds an instance of `kind`, as `target.py` holds `TARGET`.
    A stored record may name anything, so only the environment can have a package from outside imported.
    """

    def __init__(self, home: str, variable: str, module: str, kind: type) -> None:
        self.variable = variable
        self._home, self._module, self._kind = home, module, kind
        self._found = functools.cache(self._find)

    def by_name(self) -> dict[str, T]:
        return self._found(os.environ.get(self.variable, ""))

    def _find(self, outsiders: str) -> dict[str, T]:
        (folder,) = importlib.import_module(self._home).__path__
        subfolders = [entry.name for entry in pkgutil.iter_modules([folder]) if entry.ispkg]
        own = [f"{self._home}.{name}" for name in subfolders if Path(folder, name, f"{self._module}.py").exists()]
        plugins = [getattr(importlib.import_module(f"{package}.{self._module}"), self._constant) for package in own]
        found = {plugin.name: plugin for plugin in plugins}
        for package in dict.fromkeys(outsiders.replace(",", " ").split()):
            where = f"{self.variable}={package}"
            try:
                plugin = getattr(importlib.import_module(f"{package}.{self._module}"), self._constant, None)
            except (ImportError, TypeError) as error:  # the latter for a name that starts with a dot
                raise MutfuzzError(f"{where}: {brief(error)}") from None
            if not isinstance(plugin, self._kind):
                raise MutfuzzError(
                    f"{where}: its {self._module}.py must set {self._constant} to a {self._kind.__name__}"
                )
            name = getattr(plugin, "name", None)
            if not name or name in found:
                raise MutfuzzError(f"{where}: its {self._module} needs a `name` that no other has, not {name!r}")
            found[name] = plugin
        return found

    @property
    def _constant(self) -> str:
        return self._module.upper()
