"""Each verdict names its releases, and the tool that derives them."""

import runpy
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from gdl_kit.gaudi import _releases, audit
from gdl_kit.gaudi._audit import judge, operators
from gdl_kit.gaudi.pitfalls import PITFALLS
from tests.gaudi.audit_tools import DEVICE, graph, ids

ROOT = Path(__file__).resolve().parents[2]


def trained(x):
    return x.clone().requires_grad_()


@pytest.mark.parametrize(
    ("program", "id", "words"),
    [
        (lambda x, i: x.index_add(0, i, x[i]), "cpu-fallback", "until 1.21"),
        (lambda x, i: i.sort(stable=True), "cpu-fallback", "until 1.21"),
        (lambda x, i: torch.cdist(trained(x), x).sum().backward(), "cpu-fallback", "until 1.21"),
        (lambda x, i: F.embedding_bag(i[None], trained(x)), "cpu-fallback", "until 1.23"),
        (lambda x, i: x.index_reduce(0, i, x[i], "amax"), "cpu-fallback", "until 1.18"),
        (lambda x, i: torch.linalg.eigh(x.t() @ x), "cpu-fallback", "in 1.18 to 1.24"),
        (lambda x, i: x.unique(dim=0), "host-sync", "from 1.22"),
        (lambda x, i: F.batch_norm(x, x[0], x[0].abs()), "batchnorm-eval", "until 1.20"),
    ],
)
@pytest.mark.filterwarnings("ignore:index_reduce")
def test_a_finding_is_reported_for_exactly_the_releases_that_it_names(program, id, words):
    x, edge_index = graph(5)
    with audit() as report:
        program(x, edge_index[0])
    (finding,) = [one for one in report.findings if one.id == id]
    assert f"({words})" in " ".join(str(report).split())
    for release in _releases.RELEASES:
        with audit(release=release) as one:
            program(x, edge_index[0])
        assert one.releases == (release,)
        assert (id in ids(one)) == (release in finding.releases), release


@pytest.mark.parametrize("given", ["1.24", "1.24.2", "v1.24.2-481", " 1.24.0.1007 "])
def test_a_release_can_be_named_as_intel_prints_it(given):
    with audit(given) as report:
        assert report.releases == ("1.24",)
    assert "Judged for Gaudi release 1.24." in str(report)


@pytest.mark.parametrize("given", ["1.2", "1.25", "latest", ""])
def test_an_unknown_release_is_refused(given):
    with pytest.raises(ValueError, match=r"knows the Gaudi releases 1\.18, 1\.19"):
        audit(given)


def test_a_number_is_refused_since_it_cannot_tell_1_2_from_1_20():
    with pytest.raises(TypeError, match="as text"):
        audit(1.20)


def test_a_borrowed_operator_list_is_owned_up_to():
    with audit("1.23") as report:
        assert any("that of 1.22 stands in" in note for note in report.notes)


@pytest.mark.parametrize(
    ("installed", "judged"), [("1.22.1.6", ("1.22",)), ("1.30.0.1", tuple(_releases.RELEASES))]
)
def test_on_a_card_the_default_is_the_installed_release(monkeypatch, installed, judged):
    class Card:
        is_available = staticmethod(lambda: True)

    monkeypatch.setattr(torch, "hpu", Card, raising=False)
    monkeypatch.setattr(judge, "is_emulated", lambda device: False)
    monkeypatch.setattr(_releases, "installed_version", lambda: installed)
    with audit() as report:
        assert report.releases == judged
    assert any(installed in note for note in report.notes) == (len(judged) > 1)
    with audit("1.19") as report:
        assert report.releases == ("1.19",)


@pytest.mark.skipif(torch.__version__ < "2.7", reason="the tables name later operators too")
def test_every_operator_of_the_bridge_has_a_verdict():
    names = set().union(*(release.kernels for release in _releases.RELEASES.values()))
    unknown = set()
    for name in {name for name in names if "::" not in name}:
        packet = getattr(torch.ops.aten, name, None) or getattr(torch.ops.aten, f"{name}_")
        for func in (getattr(packet, overload) for overload in packet.overloads()):
            in_dispatcher = torch._C._dispatch_has_kernel(func.name())
            if in_dispatcher and operators.route_of(func) is operators.Route.UNKNOWN:
                unknown.add(func.name())
    assert len(names) > 350 and not unknown


def test_the_files_name_real_pitfalls_and_the_manual_has_each_release():
    page = (ROOT / "docs" / "releases.md").read_text(encoding="utf-8")
    for release in _releases.RELEASES.values():
        assert release.pitfalls <= set(PITFALLS)
        for version, torch_version in release.torch.items():
            assert f"| {version} | {torch_version} |" in page


def test_attention_trains_with_no_finding():
    layer = torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).to(DEVICE)
    x = graph(6)[0][None]
    with audit() as report:
        layer(x).sum().backward()
    assert (report.findings, report.unknown_operators) == ([], {})


ENTRIES = """
sin.out: {}
gather.out: {fallback_check: [Check]}
relu_: {}
index_add.out: {hpu_wrap: true}
im2col: {frontend_blocklist: [eager]}
histc: {only_shared_layer: true}
embedding: {fallback_check: [Check]}
unique_dim: {override_fn: unique_lazy}
topk.values: {op_frontend: Other}
repeat: {treat_as_dtdf: true}
ind2ptr: {custom_op_schema: "torch_sparse::ind2ptr(Tensor a) -> Tensor"}
"""
BY_HAND = """
TORCH_LIBRARY_IMPL(aten, HPU, m) {
  m.impl("unfold", unfold);
  if (SETTING) {
    m.impl("linear", linear);
  }
}
"""


@pytest.mark.parametrize("has_lists", [False, True])
def test_the_tool_follows_the_rules_of_the_bridges_generator(tmp_path, has_lists):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "habana_eager").mkdir()
    (tmp_path / "scripts" / "hpu_op.yaml").write_text(ENTRIES)
    if has_lists:
        (tmp_path / "scripts" / "gen_op.py").write_text('eager_custom_frontends_whitelist = ["A"]')
    stubs = "FALLBACK_UNSUPPORTED_OP2_O(\n  index_add, PARAMS2(self));"
    (tmp_path / "habana_eager" / "unused_link_symbols.cpp").write_text(stubs)
    (tmp_path / "habana_eager" / "view.cpp").write_text(BY_HAND)
    derived = runpy.run_path(str(ROOT / "tools" / "derive_release.py"))["derive"](tmp_path)
    expected = {"sin", "gather", "relu", "repeat", "unfold", "torch_sparse::ind2ptr"}
    assert set(derived["kernels"]) == (expected if has_lists else expected | {"topk"})
    assert derived["checked"] == ["gather"]
