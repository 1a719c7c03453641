"""Which of a model's arguments get the data's sizes and fields."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from gdl_kit.perf._for_kit import Forward, build_model, load_model_file
from gdl_kit.perf._runs.graphs import load_data


def built_with(folder, name, arguments):
    path = folder / "net.py"
    path.write_text(f"""
import torch

class {name}(torch.nn.Module):
    def __init__(self, {arguments}):
        super().__init__()
        self.got = [value for value in locals().values() if isinstance(value, int)]
""")
    return build_model(load_model_file(path), 10, 3).got


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("Net", "in_channels, num_classes, out_channels=64", [10, 3, 64]),
        ("Net", "in_channels=1, out_channels=64, num_classes=7", [10, 64, 3]),
        ("Net", "dim_in, dim_h=64, dim_out=7", [10, 64, 3]),
        ("Net", "a, b", [10, 3]),
        ("Model", "a, b, out_dim=64", [10, 3, 64]),
        ("Model", "a=1, b=1", [10, 3]),
    ],
)
def test_each_size_goes_to_one_argument(tmp_path, name, arguments, expected):
    assert built_with(tmp_path, name, arguments) == expected


@pytest.mark.parametrize("other", ["num_layers", "dim_h"])
def test_an_argument_that_is_no_width_of_the_data_is_asked_for(tmp_path, other):
    with pytest.raises(ValueError, match=f"needs the argument {other}"):
        built_with(tmp_path, "Net", f"in_channels, {other}")


def test_a_method_of_the_data_is_not_a_field():
    class Net(torch.nn.Module):
        def forward(self, x, edge_index, size=None):
            return x

    data = Data(x=torch.ones(2, 1), edge_index=torch.zeros(2, 1, dtype=torch.long))
    assert Forward(Net()).arguments(data)[1] == {}


def test_data_to_serve_keeps_every_field_that_a_model_may_read(tmp_path):
    graph = {"x": torch.ones(3, 2), "edge_index": torch.tensor([[0], [1]]), "y": torch.arange(3)}
    splits = torch.eye(3, dtype=torch.bool)
    torch.save(graph | {"scale": 2.5, "train_mask": splits}, tmp_path / "one.pt")
    found = load_data(tmp_path / "one.pt", for_training=False)[1]
    assert found["scale"] == 2.5 and torch.equal(found["train_mask"], splits)

    torch.save([graph | {"scale": 2.5}] * 2, tmp_path / "many.pt")
    assert load_data(tmp_path / "many.pt", for_training=False)[1][1]["scale"] == 2.5

    np.savez(tmp_path / "one.npz", **graph, age=[4, 5, 6], names=["a", "b", None])
    found = load_data(tmp_path / "one.npz", for_training=False)[1]
    assert found.keys() == {*graph, "age"} and found["age"].tolist() == [4, 5, 6]
