"""Load one name from a file, following imports and running only what that name needs."""

from __future__ import annotations

import ast
import builtins
import importlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any

from neuron_kit.load import finder
from neuron_kit.load.failures import NotLoadable, Unavailable, is_tried, not_loadable
from neuron_kit.load.finder import Location
from neuron_kit.load.guard import Refused
from neuron_kit.load.modules import LazyModule
from neuron_kit.load.names import dotted_name, import_aliases
from neuron_kit.load.slicer import Slicer
from neuron_kit.load.source import Source, SourceFault, read_source
from neuron_kit.load.steps import FRAMEWORKS, STAR_IMPORT, Step

__all__ = ["Loader", "NotLoadable"]

#: Imported whole from this interpreter, never from the project's environment.
_NEVER_SLICED = frozenset({"nki", "neuronxcc", "neuron_kit", "numpy", "ml_dtypes", "scipy"})
_ABSENT = object()


class _Module:
    """A module or package of the project, and how far it has been loaded."""

    def __init__(self, loader: Loader, name: str, location: Location) -> None:
        self.name = name
        self.location = location
        self.public = LazyModule(name, partial(loader._attribute, self))
        self.namespace = vars(self.public)
        self.slicer: Slicer | None = None
        self.settled: set[str] = set()
        self.children: dict[str, ModuleType] = {}


class Loader:
    def __init__(self, search_paths: Iterable[str | os.PathLike[str]]) -> None:
        #: Every file read, with its digest, and None where an import found no file.
        self.dependencies: dict[str, str | None] = {}
        self.sources: dict[str, Source] = {}
        self._search_paths = [os.path.abspath(path) for path in search_paths]
        self._modules: dict[Location, _Module] = {}
        self._roots: dict[str, ModuleType] = {}
        self._depth = 0
        self._last_unavailable: Unavailable | None = None

    def load(self, source: Source, name: str) -> Any:
        """Raises `NotLoadable`, `SourceFault`, or whatever a needed statement raises.

        Imports inside functions and `module.attribute` load on first use, so calling the result
        can raise the same, and can add to `dependencies`.
        """
        self.sources[source.path] = source
        self.dependencies[source.path] = source.digest
        self._last_unavailable = None
        root, parts = finder.package_root(source.path)
        if root not in self._search_paths:
            self._search_paths.append(root)
        is_init = os.path.basename(source.path) == "__init__.py"
        folders = (os.path.dirname(source.path),) if is_init else ()
        module = self._module(".".join(parts), Location(source.path, folders))
        with self._loading():
            slicer = self._open(module, as_script=True)
            value = self._own_attribute(module, name)
        if value is not _ABSENT:
            return value
        writers = [step for step in slicer.steps.writers(name) if name in step.binds]
        if not writers:
            raise NotLoadable(f"this file does not define `{name}`", source.path, None)
        cause = self._last_unavailable or "the condition around it is false here"
        line = writers[0].statement.lineno
        raise NotLoadable(f"`{name}` is never defined, because {cause}", source.path, line)

    @contextmanager
    def _loading(self) -> Iterator[None]:
        """Inside, a missing module is an ImportError that the user's `try` can handle."""
        self._depth += 1
        try:
            yield
        except (Unavailable, Refused) as error:
            if self._depth > 1 or (isinstance(error, Unavailable) and is_tried(self.sources)):
                raise
            raise not_loadable(error, self.sources) from None
        finally:
            self._depth -= 1

    def _module(self, name: str, location: Location) -> _Module:
        """A file is one module, by whichever name it is reached."""
        if location not in self._modules:
            module = self._modules[location] = _Module(self, name, location)
            hooks = {
                "__import__": partial(self._import, module),
                STAR_IMPORT: partial(self._import_star, module),
            }
            module.namespace.update(
                __builtins__={**vars(builtins), **hooks},
                __file__=location.file,
                __package__=name if location.folders else name.rpartition(".")[0],
            )
            if location.folders:
                module.namespace["__path__"] = list(location.folders)
            # `dataclasses` and `enum` look up a class's module there.
            if name not in sys.modules or isinstance(sys.modules[name], LazyModule):
                sys.modules[name] = module.public
        return self._modules[location]

    def _open(self, module: _Module, as_script: bool = False) -> Slicer:
        if module.slicer is None:
            assert module.location.file
            source = self._read(module.location.file)
            module.slicer = Slicer(source, module.namespace, as_script)
            self._extend_search(module.slicer)
        return module.slicer

    def _read(self, path: str) -> Source:
        if path not in self.sources:
            try:
                self.sources[path] = read_source(path)
            except SourceFault as fault:
                self.dependencies[path] = fault.digest
                raise
            self.dependencies[path] = self.sources[path].digest
        return self.sources[path]

    def _extend_search(self, slicer: Slicer) -> None:
        """Follow `sys.path.insert(...)`, which no name depends on but imports do."""
        aliases = import_aliases(slicer.source.tree)
        steps = [
            step
            for name, meaning in aliases.items()
            if meaning in ("sys", "sys.path")
            for step in slicer.steps.writers(name)
            if _mentions(step, "sys.path", aliases)
        ]
        before = list(sys.path)
        for step in steps:
            # If this fails, an import that needed it says what is missing.
            with suppress(Exception, Refused, NotLoadable):
                slicer.run([step])
        added = [path for path in sys.path if path not in before]
        first = [path for path in added if sys.path.index(path) < len(added)]
        last = [path for path in added if path not in first]
        self._search_paths = list(map(os.path.abspath, [*first, *self._search_paths, *last]))
        sys.path[:] = before

    def _attribute(self, module: _Module, name: str) -> object:
        if name in module.settled and name in module.namespace:
            return module.namespace[name]
        with self._loading():
            value = self._own_attribute(module, name)
            if value is _ABSENT:
                value = self._child(module, name) or _ABSENT
            if value is _ABSENT and not name.startswith("__"):
                fallback = self._own_attribute(module, "__getattr__")
                value = fallback(name) if callable(fallback) else _ABSENT
        if value is _ABSENT:
            raise AttributeError(f"module '{module.name}' has no attribute '{name}'")
        return value

    def _own_attribute(self, module: _Module, name: str) -> object:
        if module.location.file and name not in module.settled:
            slicer = self._open(module)
            # As in Python, importing a submodule must not depend on its package's other imports.
            if name in module.children and not slicer.steps.binds(name):
                return _ABSENT
            slicer.define(name)
            if name in module.namespace:
                module.settled.add(name)
        return module.namespace.get(name, _ABSENT)

    def _child(self, parent: _Module, name: str) -> ModuleType | None:
        if name not in parent.children:
            location = finder.locate(name, parent.location.folders, self.dependencies)
            if location is None:
                return None
            parent.children[name] = self._module_at(f"{parent.name}.{name}", location)
        return parent.children[name]

    def _module_at(self, name: str, location: Location) -> ModuleType:
        if location.is_compiled:
            raise self._unavailable(f"`{name}` is a compiled module, which a check does not load")
        return self._module(name, location).public

    def _import(
        self,
        importer: _Module,
        name: str,
        _globals: object = None,
        _locals: object = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """The `__import__` of every sliced module."""
        parts = name.split(".") if name else []
        with self._loading():
            first = self._ancestor(importer, level) if level else self._root(parts.pop(0))
            module = self._own(first)
            if module is None:
                return self._import_whole(name, fromlist or ())
            for part in parts:
                child = self._child(module, part)
                if child is None:
                    raise self._unavailable(f"the module `{'.' * level}{name}` was not found")
                module = self._own(child)
                assert module
            if not module.location.folders:
                self._open(module)
            for attribute in fromlist or ():
                getattr(module.public, attribute, None)
            return module.public if fromlist or level else first

    def _own(self, public: ModuleType) -> _Module | None:
        if not isinstance(public, LazyModule):
            return None
        namespace = vars(public)
        location = Location(namespace.get("__file__"), tuple(namespace.get("__path__", ())))
        return self._modules.get(location)

    def _ancestor(self, importer: _Module, level: int) -> ModuleType:
        """Relative imports follow folders, so they work whether or not a package is installed."""
        assert importer.location.file
        folder = importer.location.file
        for _ in range(level):
            folder = os.path.dirname(folder)
        init = os.path.join(folder, "__init__.py")
        name = ".".join(finder.package_root(init)[1]) or os.path.basename(folder)
        if not os.path.isfile(init):
            self.dependencies[init] = None
            return self._module(name, Location(None, (folder,))).public
        return self._module(name, Location(init, (folder,))).public

    def _root(self, name: str) -> ModuleType:
        if name not in self._roots:
            location = None if name in _NEVER_SLICED | FRAMEWORKS else self._locate_root(name)
            self._roots[name] = self._module_at(name, location) if location else builtins
        return self._roots[name]

    def _locate_root(self, name: str) -> Location | None:
        """None for what this interpreter should import by itself."""
        if name in sys.stdlib_module_names:
            if name in sys.modules and not isinstance(sys.modules[name], LazyModule):
                return None
            # A package's own `queue.py` does not hide the standard one; a script's neighbour does.
            scripts = [path for path in self._search_paths if not finder.is_package(path)]
            found = finder.locate(name, scripts, self.dependencies)
            return found if found and found.file and not finder.is_installed(found.file) else None
        found = finder.locate(name, self._search_paths, self.dependencies)
        if found and found.file:
            return found
        return finder.locate(name, self._wider_search(), self.dependencies) or found

    def _wider_search(self) -> Iterator[str]:
        yield from self._search_paths
        for path in filter(finder.is_installed, self._search_paths):
            yield from finder.linked_folders(path)
        yield from (os.path.abspath(path) for path in sys.path if path)

    def _import_whole(self, name: str, fromlist: Sequence[str]) -> ModuleType:
        package = name.partition(".")[0]
        if package in FRAMEWORKS:
            return self._framework(name if fromlist else package)
        try:
            return builtins.__import__(name, fromlist=fromlist)
        except ImportError as error:
            if package == "nki" and package in sys.modules:
                raise  # a mistake in the kernel, not a gap in the environment
            missing = isinstance(error, ModuleNotFoundError)
            problem = "was not found" if missing else f"cannot be imported ({error})"
            raise self._unavailable(f"the module `{name}` {problem}") from None

    def _framework(self, name: str) -> ModuleType:
        """Stands for torch or the like, and imports it only if the kernel really uses it."""

        def resolve(attribute: str) -> object:
            with self._loading():
                try:
                    module = importlib.import_module(name)
                    if hasattr(module, attribute):
                        return getattr(module, attribute)
                    return importlib.import_module(f"{name}.{attribute}")
                except (Exception, Refused) as error:
                    reason = f"`{name}.{attribute}` is needed and cannot be loaded ({error})"
                    raise self._unavailable(reason) from None

        return LazyModule(name, resolve)

    def _import_star(self, importer: _Module, source: str, level: int, name: str) -> None:
        assert importer.slicer
        try:
            if not level and source.partition(".")[0] in FRAMEWORKS:
                raise self._unavailable(f"`{name}` may come from `{source}`, which is not loaded")
            module = self._import(importer, source, None, None, ("__all__",), level)
        except Unavailable:
            if hasattr(builtins, name) or importer.slicer.steps.binds(name):
                return
            if len(importer.slicer.steps.writers(name)) > 1 and name in importer.namespace:
                return
            raise
        exported = getattr(module, "__all__", None)
        if not name.startswith("_") if exported is None else name in exported:
            value = getattr(module, name, _ABSENT)
            if value is not _ABSENT:
                importer.namespace[name] = value

    def _unavailable(self, reason: str) -> Unavailable:
        self._last_unavailable = Unavailable(reason)
        return self._last_unavailable


def _mentions(step: Step, dotted: str, aliases: dict[str, str]) -> bool:
    nodes = (node for node in ast.walk(step.action) if isinstance(node, ast.Attribute | ast.Name))
    return any(dotted_name(node, aliases) == dotted for node in nodes)
