import ast
import subprocess
import sys
import textwrap

import pytest
import torch
import torch_geometric.nn as pyg

from gdl_kit import perf
from tests.perf.random_programs import random_program
from tests.perf.translations import CLASSES, FEATURES, MODES, NODES, awkward_graph, check_agreement

MODELS = ("gcn", "sage", "gat", "gin", "sgc", "appnp", "gated")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


@pytest.fixture
def models(tmp_path):
    return perf.copy_models(tmp_path)


def write_model(folder, forward, init="pass", before=""):
    """`forward` is the middle of a model, between `h`, of width 4, and its head."""
    source = folder / "net.py"
    source.write_text(
        f"from gdl_kit.perf import gul\n{textwrap.dedent(before)}\n"
        "class Net(gul.Model):\n    def __init__(self, in_features, out_features):\n"
        "        self.embed, self.head = gul.Linear(in_features, 4), gul.Linear(4, out_features)\n"
        f"{textwrap.indent(textwrap.dedent(init), ' ' * 8)}\n"
        "    def forward(self, g, x):\n        h = self.embed(x)\n"
        f"{textwrap.indent(textwrap.dedent(forward), ' ' * 8)}\n        return self.head(h)\n"
    )
    return source


@pytest.mark.parametrize("blocks", [False, True], ids=["whole", "blocks"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", MODELS)
def test_shipped_models_agree_with_the_interpreter(models, name, mode, blocks):
    check_agreement(models[name], mode, blocks)


@pytest.mark.usefixtures("stays_on_card")
@pytest.mark.parametrize("blocks", [False, True], ids=["whole", "blocks"])
@pytest.mark.parametrize("name", MODELS)
def test_the_kits_code_runs_on_the_device(models, name, blocks, device):
    check_agreement(models[name], "kit", blocks, device, torch.float32)


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_agree_with_the_interpreter(tmp_path, seed):
    (source := tmp_path / "net.py").write_text(random_program(seed))
    for mode in MODES:
        for blocks in (False, True):
            check_agreement(source, mode, blocks)


@pytest.mark.parametrize("name", MODELS)
def test_shipped_models_are_the_ones_that_pyg_has(models, name):
    """An oracle that shares no code with the tracer."""
    x, edge_index = awkward_graph()
    model = perf.interpret(models[name], FEATURES, CLASSES).double().eval()

    def layer(own):
        dense = next(m for m in own.modules() if isinstance(m, torch.nn.Linear))
        sizes = dense.in_features, dense.out_features
        if name == "gcn":
            theirs = pyg.GCNConv(*sizes)
            theirs.lin.weight, theirs.bias = own.linear.weight, own.bias
        elif name == "sage":
            theirs = pyg.SAGEConv(*sizes)
            theirs.lin_l, theirs.lin_r = own.neighbours, own.own
        elif name == "gat":
            theirs = pyg.GATConv(sizes[0], *own.as_source.shape[::-1])
            theirs.lin, theirs.bias = own.linear, own.bias
            theirs.att_src, theirs.att_dst = own.as_source, own.as_target
        elif name == "gin":
            theirs = pyg.GINConv(torch.nn.Identity())
            theirs.nn = torch.nn.Sequential(own.inner, torch.nn.ReLU(), own.outer)
        else:
            theirs = pyg.ResGatedGraphConv(*sizes, bias=False)
            theirs.lin_key, theirs.lin_query = own.receiver, own.sender
            theirs.lin_value, theirs.lin_skip = own.value, own.skip
        return theirs

    if name == "sgc":
        theirs = pyg.SGConv(FEATURES, CLASSES, K=2)
        theirs.lin = model.linear
        expected = theirs(x, edge_index)
    elif name == "appnp":
        expected = pyg.APPNP(10, 0.1)(model.outer(model.inner(x).relu()), edge_index)
    else:
        between = torch.nn.functional.elu if name == "gat" else torch.relu
        expected = layer(model.second)(between(layer(model.first)(x, edge_index)), edge_index)
    torch.testing.assert_close(model(x, edge_index), expected)


UNUSUAL = {
    "a layer that returns edge values and a tuple": {
        "before": """
            class Score(gul.Layer):
                def __init__(self, width):
                    self.dense = gul.Linear(2 * width, 1)
                def forward(self, g, h, sharp=False):
                    score = self.dense(gul.concat([g.src(h), g.dst(h)]))
                    return g.softmax(score * 3 if sharp else score), h
        """,
        "init": "self.score = Score(4)",
        "forward": """
            w, h = self.score(g, h, sharp=True)
            for _ in range(3):
                h = g.sum(w * g.src(h))
        """,
    },
    "tied weights, a dict and a module as an argument": {
        "before": """
            class Step(gul.Layer):
                def __init__(self, dense):
                    self.dense, self.norm = dense, gul.LayerNorm(4)
                def forward(self, g, h):
                    return self.norm(self.dense(h) + g.max(g.src(h)))
        """,
        "init": """
            shared = gul.Linear(4, 4)
            self.steps = {"a b": Step(shared), 2: Step(shared)}
            self.scales = [gul.Parameter(4, init=1), gul.Parameter(4, init=0.5)]
        """,
        "forward": """
            for step, scale in zip(self.steps.values(), self.scales):
                h = step(g, h) * scale
        """,
    },
    "a softmax by hand, which divides by zero on isolated nodes": {
        "forward": """
            w = gul.exp(gul.dot(g.src(h), g.dst(h)))
            h = g.sum(w * g.src(h) / g.dst(g.sum(w))) + g.sum(g.src(h) * g.dst(g.degree() ** -0.5))
        """
    },
    "arithmetic on the data set's sizes": {
        "before": """
            class Wide(gul.Layer):
                def __init__(self, features, heads=2):
                    self.features, self.heads = features, heads
                    self.up = gul.Linear(features, heads * features)
                    self.down = gul.Linear(features + 4, 4)
                def forward(self, g, x, h):
                    z = gul.split_heads(self.up(x), self.heads) / self.features ** 0.5
                    return g.mean(self.down(gul.concat(g.src(gul.mean_heads(z)), g.dst(h))))
        """,
        "init": "self.wide = Wide(in_features)",
        "forward": "h = gul.normalize(1 + self.wide(g, x, h))",
    },
    "a layer that keeps state": {
        "before": """
            class Counting(gul.Layer):
                def __init__(self):
                    self.calls = 0
                def forward(self, g, h):
                    self.calls += 1
                    return g.sum(g.src(h)) / self.calls + gul.sqrt(gul.abs(h) + 1)
        """,
        "init": "self.train = Counting()",
        "forward": "h = self.train(g, self.train(g, h))",
    },
}


@pytest.mark.parametrize("case", UNUSUAL)
def test_unusual_models(tmp_path, case):
    source = write_model(tmp_path, **UNUSUAL[case])
    for mode in MODES:
        for blocks in (False, True):
            check_agreement(source, mode, blocks)


def test_state_is_not_frozen_at_the_first_call(tmp_path):
    source = write_model(tmp_path, **UNUSUAL["a layer that keeps state"])
    text = perf.translate("kit", None, source)["kit"].read_text()
    assert "/ 1" in text
    assert "/ 2" in text


@pytest.mark.parametrize("mode", MODES)
def test_each_edge_draws_its_own_dropout(tmp_path, mode):
    source = write_model(tmp_path, "h = g.sum(gul.dropout(g.src(h * 0 + 1), 0.5))")
    code = perf.load_translation(perf.translate([mode], None, source)[mode])
    model = code.Model(FEATURES, CLASSES)
    model.head = torch.nn.Identity()
    star = torch.stack([torch.zeros(NODES, dtype=torch.long), torch.arange(NODES)])
    torch.manual_seed(0)
    out = model(torch.ones(NODES, FEATURES), code.prepare(star, NODES))
    assert set(out[:, 0].tolist()) == {0, 2}


def test_each_back_end_gets_its_own_idiom(models, tmp_path):
    gat = {
        mode: path.read_text() for mode, path in perf.translate(MODES, None, models["gat"]).items()
    }
    assert "class GATLayer(MessagePassing)" in gat["pyg"]
    assert "def message(self, sent_j, received_i, z_j, index, ptr, size_i)" in gat["pyg"]
    assert all(f"ops.{name}(" in gat["dgl"] for name in ("u_add_v", "edge_softmax", "u_mul_e_sum"))
    assert "attend(g.graph, z, sent, received, 0.2)" in gat["kit"]
    source = write_model(
        tmp_path,
        "h = g.mean(self.edge(gul.concat(g.src(h), g.dst(h))))",
        "self.edge = gul.Linear(8, 4)",
    )
    assert "torch.cat" not in perf.translate("dgl", None, source)["dgl"].read_text()


@pytest.mark.parametrize("blocks", [False, True])
def test_generated_code_stands_alone_and_is_tidy(models, blocks):
    paths = []
    for folder in models.values():
        for mode, path in perf.translate(MODES, None, folder, blocks=blocks).items():
            imports = [
                n
                for n in ast.parse(path.read_text()).body
                if isinstance(n, ast.Import | ast.ImportFrom)
            ]
            packages = {getattr(n, "module", n.names[0].name).partition(".")[0] for n in imports}
            own = {"pyg": "torch_geometric", "dgl": "dgl", "kit": "gdl_kit"}[mode[:3]]
            assert packages - {"torch", "dataclasses"} == {own}
            paths.append(path)
    lint = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--select=E,F",
        "--line-length=104",
    ]
    done = subprocess.run([*lint, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_one_seed_gives_every_back_end_the_same_weights(models):
    states = []
    for path in perf.translate(MODES, None, models["gat"]).values():
        code = perf.load_translation(path)
        torch.manual_seed(0)
        states.append(code.Model(FEATURES, CLASSES).state_dict())
    for state in states[1:]:
        torch.testing.assert_close(state, states[0])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("h = h + g.src(h)", "mixes a value per node with a value per edge"),
        ("h = g.sum(h)", r"g.sum\(\) needs a value per edge"),
        ("h = g.src(g.src(h))", r"g.src\(\) needs a value per node"),
        ("h = self.embed(h)", r"takes in_features features, and got \[nodes, 4\]"),
        ("h = h * x", r"\[nodes, 4\] and \[nodes, in_features\] do not fit"),
        ("h = h if h > 0 else -h", "cannot compare it or branch"),
        ("h = __import__('torch').relu(h)", "torch's relu cannot be translated"),
        ("h = h * __import__('torch').ones(4)", "use gul.Parameter"),
        ("h = h[0]", "cannot be indexed"),
        ("h = h.relu()", "AttributeError"),
        ("h = gul.split_heads(h, 3)", "cannot be split into 3 heads"),
        ("h = gul.Linear(4, 4)(h)", "never be trained"),
        ("h = gul.dropout(h, 1.5)", "probability"),
        ("h = [h for _ in range(self.size)]", "in_features comes from the data set"),
        ("h = missing(h)", "NameError"),
        ("h = (h", "not valid Python"),
        ("return h", r"must return \[nodes, out_features\], and returns \[nodes, 4\]"),
        ("while True: h = h + 1", "more than 20,000 operations"),
    ],
)
def test_a_mistake_names_the_users_line(tmp_path, line, message):
    source = write_model(tmp_path, line, "self.size = in_features")
    with pytest.raises(perf.gul.ModelError, match=message) as caught:
        perf.translate(MODES, None, source)
    expected = "h = self.embed(x)" if line == "return h" else line
    assert caught.value.file == str(source)
    assert source.read_text().splitlines()[caught.value.line - 1].strip() == expected
    assert not (tmp_path / "net").exists()


def test_a_deep_model_is_translated(tmp_path):
    source = write_model(tmp_path, "for _ in range(1500):\n    h = g.mean(g.src(h))")
    assert perf.translate("kit", None, source)["kit"].read_text().count(".aggregate(") == 1500


def test_edits_are_never_overwritten(models):
    paths = perf.translate(["pyg", "kit"], None, models["gcn"])
    edited = paths["kit"].read_text() + "# mine\n"
    paths["kit"].write_text(edited)
    with pytest.raises(FileExistsError, match="has been edited"):
        perf.translate(["pyg", "kit"], None, models["gcn"])
    assert paths["kit"].read_text() == edited
    (models["gcn"] / "model.py").write_text("# mine")
    perf.copy_models(models["gcn"].parent)
    assert (models["gcn"] / "model.py").read_text() == "# mine"


def test_labels_stay_inside_the_folder_and_apart(models):
    labels = ["../../up", "PyG", "pyg", '"""\nimport os']
    paths = perf.translate(["pyg"] * 4, labels, models["gcn"])
    assert {path.parent for path in paths.values()} == {models["gcn"]}
    assert len({path.name.lower() for path in paths.values()}) == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_model_saved_on_windows(models, tmp_path, encoding):
    text = (models["appnp"] / "model.py").read_text(encoding="utf-8")
    text = "# coding: cp1252\n" * (encoding == "cp1252") + text
    (source := tmp_path / "my model (2).py").write_bytes(
        text.replace("\n", "\r\n").encode(encoding)
    )
    check_agreement(source, "kit")


@pytest.mark.parametrize(
    ("modes", "labels", "message"),
    [
        (["jax"], None, "one or more of"),
        (["pyg"], ["a", "b"], "a label for each"),
        (MODES[:2], "aa", "a label for each"),
        (MODES[:2], ["a", "a"], "must differ"),
    ],
)
def test_bad_arguments(models, modes, labels, message):
    with pytest.raises(ValueError, match=message):
        perf.translate(modes, labels, models["gcn"])


def test_translating_loads_no_framework(models):
    program = (
        "import sys; from gdl_kit import perf;"
        f"perf.translate({MODES}, None, {str(models['gat'])!r});"
        "print({'torch', 'dgl', 'pandas', 'matplotlib', 'pydantic'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("layer", "forward", "factor"),
    [
        ("return self.alpha * g.sum(g.src(h))", "self.step.alpha = 3", 2 * 3),
        ("return next(self.alphas) * g.sum(g.src(h))", "pass", 5 * 7),
        ("self.seen.append(h); return g.sum(g.src(sum(self.seen)))", "pass", 2),
    ],
)
def test_a_layers_second_call_is_not_its_first_replayed(tmp_path, layer, forward, factor):
    """On self-loops alone a sum changes nothing, so the result is known without the tracer."""
    before = (
        "class Step(gul.Layer):\n    def __init__(self):\n"
        "        self.alpha, self.alphas, self.seen = 2, iter([5, 7]), []\n"
        f"    def forward(self, g, h):\n        {layer}\n"
    )
    body = f"h = self.step(g, h)\n{forward}\nh = self.step(g, h)"
    source = write_model(tmp_path, body, "self.step = Step()", before)
    code = perf.load_translation(perf.translate("kit", None, source)["kit"])
    model, x = code.Model(FEATURES, CLASSES), torch.randn(3, FEATURES)
    got = model(x, code.prepare(torch.arange(3).expand(2, -1), 3))
    torch.testing.assert_close(got, model.head(factor * model.embed(x)))


def test_layers_from_a_file_beside_the_model_are_read_afresh(tmp_path):
    source = write_model(tmp_path, "h = pool(g, h)", before="from my_layers import pool")
    for how in ("sum", "max"):
        (tmp_path / "my_layers.py").write_text(f"def pool(g, h):\n    return g.{how}(g.src(h))\n")
        assert f'"{how}"' in perf.translate("kit", None, source)["kit"].read_text()
    (tmp_path / "my_layers.py").write_text("def pool(g, h):\n    return nothing\n")
    with pytest.raises(perf.gul.ModelError, match=r"my_layers\.py, line 2: NameError"):
        perf.translate("kit", None, source)


def test_an_inner_models_self_loops_are_not_ignored(tmp_path):
    before = "from gdl_kit.perf._compiler.models.gcn import GCN"
    source = write_model(tmp_path, "h = self.inner(g, h)", "self.inner = GCN(4, 4)", before)
    with pytest.raises(perf.gul.ModelError, match="GCN asks for self-loops"):
        perf.translate("kit", None, source)


def test_a_constant_factor_leaves_the_sum_fused(tmp_path):
    source = write_model(tmp_path, "h = g.sum(0.5 * g.src(h))")
    assert "gather" not in perf.translate("kit", None, source)["kit"].read_text()
