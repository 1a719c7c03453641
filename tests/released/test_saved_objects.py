"""Objects that a release saved open today, have all their attributes, and compute the same."""

import io
import pickle
from pathlib import Path

import pytest
import torch
import torch_geometric
from packaging.version import Version
from torch.testing import assert_close

from tests.released.cases import CASES
from tests.released.interface import is_ours

RELEASE = Path(__file__).with_name("e1a9618")
EXPECTED = torch.load(RELEASE / "expected.pt", weights_only=True)


def load(name, weights_only):
    is_older = Version(torch_geometric.__version__) < Version(EXPECTED["pyg"])
    if CASES[name].holds_pyg_layers and is_older:
        pytest.skip(f"it holds layers of PyG {EXPECTED['pyg']}, which an older PyG need not open")
    return torch.load(RELEASE / f"{name}.pt", weights_only=weights_only)


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, list | tuple):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, torch.Tensor | float):
        assert_close(found, expected)
    else:
        assert found == expected


def our_objects_in(thing):
    """One object of each of the kit's classes that a pickle of `thing` would hold."""
    found = {}

    class Collector(pickle.Pickler):
        def reducer_override(self, part):
            if is_ours(type(part)) and hasattr(part, "__dict__"):
                found.setdefault(type(part), part)
            return NotImplemented

    Collector(io.BytesIO()).dump(thing)
    return found


@pytest.mark.parametrize("name", CASES)
def test_a_saved_object_opens_whole_and_computes_the_same(name):
    case = CASES[name]
    saved = load(name, weights_only=False)
    assert_same(case.use(saved), EXPECTED["outputs"][name])

    # An attribute that was added or renamed since would fail only in the method that reads it.
    made_today = our_objects_in(case.make())
    for cls, old in our_objects_in(saved).items():
        if cls in made_today:
            missing = [key for key in vars(made_today[cls]) if not hasattr(old, key)]
            assert not missing, f"the saved {cls.__name__} lacks {missing}"


@pytest.mark.parametrize("name", EXPECTED["weights_only"])
def test_what_opened_with_weights_only_still_does(name):
    saved = load(name, weights_only=True)
    assert_same(CASES[name].use(saved), EXPECTED["outputs"][name])
