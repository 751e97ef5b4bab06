"""Anyone's scikit-learn estimator, with the checks that gridrun's own get from annotations."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import PlainValidator
from pydantic_core import PydanticCustomError
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from gridrun.errors import InputError
from gridrun.learners.space import Params
from gridrun.options import Seed

# YAML 1.1 reads 1e-3 as text.
_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")
# The sweep sets these, in nested estimators too.
_SEED, _THREADS = "random_state", "n_jobs"


@dataclass(frozen=True)
class Prototype:
    """An unfitted estimator, and the arguments that the experiment must give it."""

    estimator: Any
    required: tuple[str, ...] = ()

    @classmethod
    def of(cls, target: Any) -> Self:
        """From a class, an estimator such as a Pipeline, or a function that returns one."""
        required: tuple[str, ...] = ()
        if inspect.isclass(target) or inspect.isfunction(target):
            required = tuple(
                name
                for name, argument in inspect.signature(target).parameters.items()
                if argument.default is argument.empty
                and argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
            )
            if inspect.isfunction(target) and required:
                raise InputError("it is a function with arguments, not an estimator.")
            if nested := {"estimator", "estimators", "steps", "transformer_list"} & {*required}:
                raise InputError(
                    f"its {nested.pop()} cannot be written in YAML. Build it in a Python file, "
                    "and name the variable, as in `use: my_methods.py:model`."
                )
            target = target(**dict.fromkeys(required))
        if not all(hasattr(target, name) for name in ("fit", "get_params", "__sklearn_tags__")):
            raise InputError(
                "it is no scikit-learn estimator. Subclass sklearn.base.BaseEstimator, and "
                "write `fit`."
            )
        if get_tags(target).estimator_type == "classifier":
            raise InputError("it is a classifier, but drug response is a number. Use a regressor.")
        return cls(clone(target), required)

    @cached_property
    def defaults(self) -> Params:
        """Every option, those of nested estimators as `step__option`."""
        return self.estimator.get_params(deep=True)

    def annotations(self) -> dict[str, Any]:
        """What an experiment may set, as if the constructor were annotated."""
        return {
            name: Annotated[Any, PlainValidator(partial(self._checked, name))]
            for name, default in self.defaults.items()
            if leaf(name) not in (_SEED, _THREADS, "steps") and not hasattr(default, "get_params")
        }

    def takes_as_one(self, name: str, given: Any) -> bool:
        """Whether `given` is one value, and neither a list of candidates nor a span."""
        if not isinstance(given, list):
            return not isinstance(given, str)
        flat = not any(isinstance(item, list) for item in given)
        return flat and isinstance(self.defaults.get(name), list | tuple | np.ndarray)

    def build(self, params: Mapping[str, Any], seed: int | None) -> Any:
        """A new estimator with these options, this seed and one thread."""
        fixed: Params = {_SEED: seed, _THREADS: 1}
        chosen = {name: fixed[leaf(name)] for name in self.defaults if leaf(name) in fixed}
        for name, value in params.items():
            as_tuple = isinstance(value, list) and isinstance(self.defaults[name], tuple)
            chosen[name] = tuple(value) if as_tuple else value
        return clone(self.estimator).set_params(**chosen)

    def _checked(self, name: str, value: Any) -> Any:
        default = self.defaults[name]
        if isinstance(value, str) and _EXPONENT.fullmatch(value):
            value = float(value)
        if isinstance(value, float) and not np.isfinite(value):
            raise _should_be("a finite number")
        # Bounds arrive as floats, and 1.0 may mean all features where 1 means one.
        if isinstance(value, float) and value.is_integer():
            unchecked = not self._objection(name, object())
            if self._objection(name, value) or (unchecked and type(default) is int):
                value = int(value)
        if objection := self._objection(name, value):
            raise _should_be(objection)
        return value

    def _objection(self, name: str, value: Any) -> str | None:
        """What scikit-learn's own validation wants instead, for estimators that have it."""
        owner, path = self.build({name: value}, seed=0), name.rpartition("__")[0]
        owner = owner.get_params(deep=True)[path] if path else owner
        try:
            if hasattr(owner, "_parameter_constraints"):
                owner._validate_params()
        except ValueError as error:
            wanted = re.search(rf"(?s)'{leaf(name)}' parameter .*? must be (.*)\. Got", str(error))
            return wanted[1] if wanted else None
        return None


class Adapter:
    """Takes a prototype's options as keyword arguments, for a subclass made for each plug-in."""

    prototype: ClassVar[Prototype]
    # What `gridrun.options` checks, in place of the constructor's annotations.
    option_annotations: ClassVar[Mapping[str, Any]]

    def __init__(self, **options: Any) -> None:
        self.options = options

    @classmethod
    def subclass(cls, prototype: Prototype, own: Mapping[str, Any], **attributes: Any) -> Any:
        """`own` annotates the options that are the adapter's, and not the estimator's."""
        annotations = {"standardise": bool, _SEED: Seed, **prototype.annotations(), **own}
        attributes |= {"prototype": prototype, "option_annotations": annotations}
        return type(type(prototype.estimator).__name__, (cls,), attributes)

    def get_params(self, deep: bool = True) -> Params:
        return dict(self.options)

    def set_params(self, **options: Any) -> Self:
        self.options = self.options | options
        return self

    def _build(self, **more: Any) -> Any:
        params = {name: v for name, v in self.options.items() if name in self.prototype.defaults}
        return self.prototype.build(params | more, self.options.get(_SEED))

    def _scaler(self, by_default: bool) -> StandardScaler | None:
        """An estimator that has a `standardise` of its own is left to it."""
        wanted = self.options.get("standardise", by_default)
        return StandardScaler() if wanted and "standardise" not in self.prototype.defaults else None


def leaf(name: str) -> str:
    """An option's name without the steps that lead to it."""
    return name.rpartition("__")[2]


def _should_be(expected: str) -> PydanticCustomError:
    return PydanticCustomError("option", "{expected}", {"expected": expected})
