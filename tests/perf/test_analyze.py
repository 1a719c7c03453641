import dataclasses
import io
import json
from pathlib import Path

import pytest

from gdl_kit import perf
from gdl_kit.cli import main
from tests.perf.made_up_runs import MARKUP, comparison, made_up

SAMPLE = Path(__file__).with_name("results_v1.json")


def test_measures_of_a_run():
    run = made_up()
    assert (run.epoch_ms, run.training_ms) == (10, 40)
    assert (run.training_low_ms, run.training_high_ms) == pytest.approx((38, 42))
    assert (run.p50_ms, run.p99_ms) == (50, 99)
    assert made_up(inference_ms=(1.0,) * 99).p99_ms is None
    assert made_up(category="other").classified == pytest.approx(0.2)


def test_the_first_format_is_still_read(tmp_path):
    (run,) = perf.Results.load(SAMPLE)
    stored = json.loads(SAMPLE.read_text())["runs"][0]
    assert stored.items() <= json.loads(json.dumps(dataclasses.asdict(run))).items()
    assert run.epoch_ms > 0
    perf.Results([run]).save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == SAMPLE.read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_results_survive_saving_and_an_editor(tmp_path, encoding):
    comparison().save(path := tmp_path / "r.json")
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert list(perf.Results.load(path)) == list(comparison())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "upgrade gdl-kit"),
        ("]}\n", "", "not valid JSON"),
        ('"status": "ok"', '"status": "fine"', r"'runs\[0\]\.status' cannot be 'fine'.*'ok'"),
        ('"trace": null', '"trace": "../../secret.json.gz"', r"'runs\[0\]\.trace' cannot be"),
        ('"peak_bytes": 2000000', '"peak_bytes": NaN', "peak_bytes' cannot be nan"),
    ],
)
def test_damaged_results(tmp_path, old, new, message):
    comparison().save(path := tmp_path / "r.json")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        perf.Results.load(path)


def test_merging_keeps_machines_apart_and_the_later_run():
    merged = comparison() + perf.Results([made_up(epoch=7.0), made_up(machine="other")])
    assert [run.epoch_ms for run in merged.select(label="kit", model="gcn", dataset="cora")] == [
        7,
        10,
    ]


def test_gnnperfs_own_call(tmp_path):
    for model in ("gcn", "gat"):
        (tmp_path / model).mkdir()
        comparison().select(model=model).save(tmp_path / model / "results.json")
    charts = [
        {
            "type": "histogram",
            "bar": "training_time",
            "y_label_bar": "Time (s)",
            "save_fig": tmp_path / "t.pdf",
        },
        {"type": "operator", "titles": ["Ours", "PyG"], "save_fig": str(tmp_path / "o.png")},
    ]
    chosen = (tmp_path, ["GCN", "gat"], ["cora"], ["kit", "pyg"])
    analysis = perf.analyze(*chosen, 1230e6, tmp_path / "summary.json", charts)
    named = perf.analyze(*chosen, GPU_clock_frequency=1230e6, charts=[])
    assert json.loads((tmp_path / "summary.json").read_text()) == analysis.summary == named.summary
    assert (tmp_path / "t.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "o.png").read_bytes().startswith(b"\x89PNG")

    (bars,) = analysis.figures[0].axes
    heights = sorted(bar.get_height() for bar in bars.patches if bar.get_height())
    assert heights == pytest.approx([0.04, 0.12, 0.16])
    assert (bars.get_ylabel(), [text.get_text() for text in bars.texts]) == (
        "Time (s)",
        ["out of memory"],
    )
    assert [axes.get_title() for axes in analysis.figures[1].axes] == ["Ours", "PyG"]
    assert analysis.frame.epoch_ms.isna().tolist() == [False, False, False, True]
    assert analysis.summary["runs"][0]["categories_ms"]["dense"] == {
        "forward": 6,
        "backward": 2,
        "optimizer": 0,
    }


def test_the_default_is_four_figures_in_which_labels_stay_text():
    figures = perf.analyze(comparison()).figures
    assert len(figures) == 4
    for figure in figures:
        assert figure._repr_png_().startswith(b"\x89PNG")  # as mathematics, MARKUP would not parse


def test_memory_of_a_cpu_and_of_a_device_never_share_a_panel():
    results = perf.Results([made_up(), made_up(device="cuda", machine="other")])
    time, memory, *_ = perf.analyze(results).figures
    assert (len(time.axes), len(memory.axes)) == (1, 2)


def test_findings_name_the_bottleneck_and_a_remedy():
    text = str(perf.analyze(comparison(), charts=[]))
    assert (
        f"gcn, cora: kit is fastest at 10.0 ms an epoch; {MARKUP} takes 2.00 times as long.\n"
        in text
    )
    assert (
        "pyg: The largest cost is message passing, at 80% of the profiled time. On an edge list"
        in text
    )
    assert "kit: The largest cost is dense" in text
    assert "gat, cora, pyg: out of memory: no room. Try batch_size" in text
    close = perf.Results([made_up(), made_up("pyg", 10.5, fingerprint=(1.0, 3.0))])
    text = str(perf.analyze(close, charts=[]))
    assert "may be noise" in text
    assert "different losses or gradients" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": ["gin"]}, "No result has the model 'gin'"),
        ({"models": ["gat"], "datasets": ["pubmed"]}, "that combination"),
        ({"charts": [{"type": "pie"}]}, "'type' is one of"),
        ({"charts": [{"type": "histogram", "bar": "joy"}]}, "'bar' must be one of"),
        ({"charts": [{"type": "operator", "title": "x"}]}, "has no 'title'"),
        ({"charts": [{"type": "operator", "titles": ["x"]}]}, "a title for each"),
        ({"charts": [{"type": "operator", "save_fig": "x.doc"}]}, "must end in"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        perf.analyze(comparison(), **arguments)


def test_a_summary_never_replaces_results(tmp_path):
    comparison().save(path := tmp_path / "results.json")
    with pytest.raises(FileExistsError):
        perf.analyze(tmp_path, file_name=path)


def test_two_machines_make_one_report(tmp_path, capsys):
    files = [str(tmp_path / name) for name in ("a.json", "b.json")]
    perf.Results(
        [made_up(machine="A", device="hpu"), made_up(machine="A", device="hpu", batch_size=100)]
    ).save(files[0])
    perf.Results([made_up(MARKUP, 20.0, machine="B", device="cuda")]).save(files[1])
    assert main(["bench", *files, "--price", "hpu=2", "--price", "B=4"]) == 0
    text = capsys.readouterr().out
    assert "| CPU | not measured |" in text
    assert r"| Workload | kit on A (hpu) | \<u\>x\</u\> \| \$a\_\$ \*b\* on B (cuda) |" in text
    assert "| gcn, cora | 180,000 | 45,000 |" in text  # an hour of epochs, over the price
    assert "| gcn, cora in batches of 100 | 10,000 |" in text
    assert "| gcn, cora in batches of 100 | 50.0 ms / 99.0 ms | not measured |" in text

    for price, words in (("2", "which machine"), ("C=2", "but the results have")):
        assert main(["bench", *files, "--price", price]) == 2
        assert words in capsys.readouterr().err


def test_a_report_prints_on_an_ascii_terminal(tmp_path, monkeypatch):
    perf.Results([made_up(machine="Zoë's")]).save(tmp_path / "a.json")
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", terminal)
    assert main(["bench", str(tmp_path / "a.json")]) == 0
    assert rb"Zo\xeb's" in terminal.buffer.getvalue()


def test_the_published_results_are_whole():
    results = perf.Results.published()
    whole = results.select(batch_size=[None], status="ok")
    assert len(whole) == 4 * 4 * 4  # models, data sets and back ends
    assert "Problems" not in perf.report(results)
    assert min(run.classified for run in results) >= 0.9


def test_totals_of_unequal_epochs_are_not_compared():
    results = perf.Results([made_up(), made_up("short", repeats_ms=((10.0,),))])
    assert perf.analyze(results).figures[0].axes[0].get_ylabel() == "Time per epoch (ms)"
