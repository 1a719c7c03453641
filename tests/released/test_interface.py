"""Every public name of a release still exists, takes the same arguments, and unpickles."""

import importlib
import json
import pickle
import pkgutil
from pathlib import Path

import pytest

from tests.released.interface import MODULES, broken_calls, parameters, public_objects

LINES = (Path(__file__).with_name("e1a9618") / "interface.jsonl").read_text(encoding="utf-8")
RELEASED = [json.loads(line) for line in LINES.splitlines()]


def released_in(module):
    return [entry for entry in RELEASED if entry["name"].startswith(f"{module}:")]


@pytest.mark.parametrize("module", MODULES)
def test_every_name_exists_and_accepts_the_same_arguments(module):
    exported = public_objects()
    problems = []
    for entry in released_in(module):
        name = entry["name"]
        if name not in exported and not is_inherited(name):
            problems.append(f"{name} is gone")
        elif entry["parameters"] is not None:
            today = parameters(pkgutil.resolve_name(name)) or []
            problems += [f"{name}: {why}" for why in broken_calls(entry["parameters"], today)]
    assert released_in(module)
    assert not problems, "\n".join(problems)


def is_inherited(name):
    """Whether a class now has this member from a base class outside the kit."""
    module, _, path = name.partition(":")
    owner, _, member = path.partition(".")
    return bool(member) and hasattr(pkgutil.resolve_name(f"{module}:{owner}"), member)


@pytest.mark.parametrize("entry", [e for e in RELEASED if "pickle" in e], ids=lambda e: e["name"])
def test_a_pickled_function_or_class_is_todays(entry):
    assert pickle.loads(entry["pickle"].encode("ascii")) == pkgutil.resolve_name(entry["name"])


@pytest.mark.parametrize(
    ("today", "problems"),
    [
        (lambda a, b=1, *, c=2: None, []),
        (lambda a=0, b=1, c=2, d=3, **more: None, []),
        (lambda a, b=1: None, ["c is gone"]),
        (lambda a, new=0, b=1, *, c=2: None, ["b has moved"]),
        (lambda a, *, b=1, c=2: None, ["b is now KEYWORD_ONLY"]),
        (lambda a, b=5, *, c=2: None, ["b no longer defaults to 1"]),
        (lambda a, b=1, *, c=2, d: None, ["d is new and required"]),
    ],
)
def test_each_way_to_break_a_caller_is_noticed(today, problems):
    released = parameters(lambda a, b=1, *, c=2: None)
    assert broken_calls(released, parameters(today)) == problems


@pytest.mark.parametrize(
    "name", ["gdl_kit.absent", "gdl_kit.ops._graph._absent", "gdl_kit.perf._language.absent"]
)
def test_a_module_that_never_existed_is_still_not_found(name):
    with pytest.raises(ModuleNotFoundError, match=name):
        importlib.import_module(name)
