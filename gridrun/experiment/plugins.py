"""Methods from outside gridrun: by import path, or from a file whose text travels with the run."""

import hashlib
import importlib.util
import inspect
import linecache
import pkgutil
import re
import sys
import traceback
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn, Self

from gridrun.errors import InputError, no_such_path, suggest, user_path
from gridrun.evaluation.study import LearnerChoice, ReducerChoice
from gridrun.learners.base import Learner
from gridrun.learners.prototype import Prototype
from gridrun.options import option_types
from gridrun.reducers.base import Reducer

_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
IN_FILE = re.compile(rf"(?P<file>.+\.py):(?P<name>{_NAME})")
IMPORT_PATH = re.compile(rf"(?P<module>{_NAME})[.:](?P<name>{_NAME})")


def is_plugin(use: str) -> bool:
    return bool(IN_FILE.fullmatch(use) or IMPORT_PATH.fullmatch(use))


@dataclass(frozen=True)
class Plugin:
    """All that another process needs to make the method, as plain data.

    Attributes
    ----------
    kind : {"reducer", "learner"}
    use : str
        `package.module.Name`, or `file.py:Name`.
    source_code : str or None
        The file's text, with newlines as in Python.
    uses_response : bool or None
        For a reducer, what the experiment says of that.
    """

    kind: str
    use: str
    source_code: str | None = None
    uses_response: bool | None = None

    @classmethod
    def take(cls, kind: str, use: str, options: dict[str, Any], folder: Path) -> Self:
        """Remove the plug-in's own keys from `options`. Its file is read only if need be."""
        uses_response = options.pop("uses_response", None) if kind == "reducer" else None
        if not isinstance(uses_response, bool | None):
            raise InputError(f"uses_response is {uses_response!r}, but should be true or false.")
        if use.endswith(".py"):
            raise InputError(f"say which class of the file to use, as in {use}:MyModel.")
        if not IN_FILE.fullmatch(use):
            path = IMPORT_PATH.fullmatch(use)
            assert path
            file = f"{path['module'].replace('.', '/')}.py"
            if not (folder / file).is_file():
                return cls(kind, use, None, uses_response)
            # Importing it would work here at best, and not on other machines.
            use = f"{file}:{path['name']}"
        text = options.pop("source_code", None)
        if not isinstance(text, str):
            text = _read(folder / user_path(use.rpartition(":")[0]))
        return cls(kind, use, text, uses_response)

    @property
    def digest(self) -> str | None:
        return None if self.source_code is None else _digest(self.source_code)

    def stated(self, **more: str | None) -> dict[str, Any]:
        """Its keys in an entry's options."""
        keys = {"uses_response": self.uses_response, **more}
        return {name: value for name, value in keys.items() if value is not None}

    def target(self) -> Any:
        """What `use` names. This runs the plug-in's code."""
        if self.source_code is None:
            return _imported(self.use)
        file, _, name = self.use.rpartition(":")
        return _attribute(_executed(file, self.source_code), name, file)

    @property
    def method(self) -> Any:
        # A notebook may define a class anew under the same name.
        return _adapted(self, self.target())


class _Travelling:
    """A choice that is pickled as its plug-in, from which a worker makes the method again."""

    plugin: Plugin

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {name: value for name, value in vars(self).items() if name != "method"}
        # Only cloudpickle can carry a class that a script or notebook defines.
        defined_here = self.plugin.use.startswith(("__main__.", "__main__:"))
        return _arrive, (type(self), fields, self.plugin.target() if defined_here else None)


@dataclass(frozen=True)
class PluginReducerChoice(_Travelling, ReducerChoice):
    plugin: Plugin


@dataclass(frozen=True)
class PluginLearnerChoice(_Travelling, LearnerChoice):
    plugin: Plugin


class _Unavailable:
    """Stands for a method that this worker cannot load, so that only its own trials fail."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise ImportError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        self()


def _arrive(choice: type, fields: dict[str, Any], target: Any) -> Any:
    plugin = fields["plugin"]
    try:
        method = plugin.method if target is None else _adapted(plugin, target)
    except InputError as error:
        method = _Unavailable(
            f"a worker cannot load {plugin.use}: {error} Every node needs the same packages."
        )
    return choice(method=method, **fields)


def _digest(text: str) -> str:
    return hashlib.sha256(text.rstrip().encode()).hexdigest()[:12]


def _read(path: Path) -> str:
    if not path.is_file():
        raise no_such_path("Python file", path)
    try:
        return importlib.util.decode_source(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (SyntaxError, UnicodeError):
        raise InputError(f"{path} is not UTF-8 text. Save it as that.") from None


@cache
def _executed(file: str, text: str) -> ModuleType:
    module = ModuleType(f"gridrun_plugin_{_digest(text)}")
    # Tracebacks then show the text that ran, whatever has become of the file.
    shown = f"<plug-in {_digest(text)}>/{Path(file).name}"
    linecache.cache[shown] = (len(text), None, text.splitlines(keepends=True), shown)
    # Dataclasses and annotations look their module up by name.
    sys.modules[module.__name__] = module
    try:
        exec(compile(text, shown, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == shown]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        place = f"{file}, line {line}" if line else file
        hint = " Install it: only this one file travels with the run."
        raise InputError(
            f"{place}: {_sentence(error)}{hint * isinstance(error, ModuleNotFoundError)}"
        ) from error
    return module


def _imported(use: str) -> Any:
    path = IMPORT_PATH.fullmatch(use)
    assert path
    name = path["module"]
    try:
        module = pkgutil.resolve_name(f"{name}:")
    except ModuleNotFoundError as error:
        raise InputError(
            f"there is no module {error.name!r}. Install its package, or name a file beside the "
            "experiment, as in my_methods.py:MyModel."
        ) from error
    except (Exception, SystemExit) as error:
        raise InputError(f"importing {name} failed: {_sentence(error)}") from error
    return _attribute(module, path["name"], name)


def _attribute(module: ModuleType, name: str, shown_as: str) -> Any:
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        public = [own for own in dir(module) if not own.startswith("_")]
        raise InputError(f"{shown_as} has no {name!r}.{suggest(name, public)}") from None
    except ImportError as error:
        # As scikit-learn raises for an estimator that must be enabled first.
        raise InputError(_sentence(error)) from error


def _sentence(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {' '.join(text.split()).rstrip('.')}."


# By the target's id, because an estimator need not be hashable. Holding it keeps the id its own.
_METHODS: dict[tuple[Plugin, int], tuple[Any, Any]] = {}


def _adapted(plugin: Plugin, target: Any) -> Any:
    key = plugin, id(target)
    if key not in _METHODS:
        try:
            _METHODS[key] = target, _method(plugin, target)
        except InputError as error:
            raise InputError(f"cannot use {plugin.use}: {error}") from None
        except Exception as error:
            raise InputError(f"cannot construct {plugin.use}: {_sentence(error)}") from error
    return _METHODS[key][1]


def _method(plugin: Plugin, target: Any) -> Any:
    if inspect.isclass(target) and issubclass(target, Learner | Reducer):
        return _checked_own(plugin, target)
    # Only now, because these load much of scikit-learn.
    from gridrun.learners.foreign import ForeignLearner
    from gridrun.reducers.foreign import ForeignReducer

    prototype = Prototype.of(target)
    if plugin.kind == "learner":
        return ForeignLearner.around(prototype)
    return ForeignReducer.around(prototype, plugin.uses_response)


def _checked_own(plugin: Plugin, method: Any) -> Any:
    """A subclass of gridrun's own bases is used as it is."""
    kind = "learner" if issubclass(method, Learner) else "reducer"
    if kind != plugin.kind:
        raise InputError(f"it is a {kind}. List it under `{kind}s`.")
    if plugin.uses_response is not None:
        raise InputError("its `needs` says whether it uses the response. Leave out uses_response.")
    arguments = inspect.signature(method).parameters
    if bare := [name for name in arguments if name not in option_types(method)]:
        raise InputError(f"give the constructor's argument {bare[0]!r} a type annotation.")
    if kind == "reducer" and "k" not in arguments:
        raise InputError("its constructor must take `k: int | None = None`.")
    if (
        kind == "learner"
        and method.default_space.__func__ is vars(Learner)["default_space"].__func__
    ):
        raise InputError("it needs a class method `default_space`, which may return {}.")
    return method
