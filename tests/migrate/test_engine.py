import json
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from migrate import MigrateError, _notebook_notes, _settings, migrate_file, migrate_source
from migrate._registry import RULES
from tests.migrate.tools import READY, migrated, notebook, save_notebook, sources_of


def migrate_bytes(path, data):
    path.write_bytes(data)
    return migrate_file(path).write().read_bytes()


@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("indent", [None, 1, "\t"])
@pytest.mark.parametrize(
    ("encoding", "ascii_only", "newline"),
    [("utf-8", True, "\n"), ("utf-8-sig", False, "\r\n"), ("utf-16", False, "\n")],
)
def test_a_notebook_keeps_its_form(tmp_path, split, indent, encoding, ascii_only, newline):
    def saved(*sources):
        content = notebook("md: x.cuda() é", *sources, split=split)
        text = json.dumps(content, indent=indent, ensure_ascii=ascii_only, separators=(",", ": "))
        return text.replace("\n", newline).encode(encoding)

    before = saved("import torch", 's = "😀\\t"; x.cuda();\n', "")
    after = saved(READY.rstrip(), 's = "😀\\t"; x.to("hpu");\n', "")
    assert migrate_bytes(tmp_path / "a.ipynb", before) == after


def test_unusual_json_spellings_survive(tmp_path):
    text = json.dumps(notebook(READY, "a/b.cuda()"), indent=1)
    text = text.replace("a/b", "\\u0061\\/b").replace("{}", '{"n" : 1.50}')
    expected = text.replace("cuda()", 'to(\\"hpu\\")')
    assert migrate_bytes(tmp_path / "a.ipynb", text.encode()) == expected.encode()


def test_nbformat_3(tmp_path):
    cell = nbformat.v3.new_code_cell(input="import torch\nx.cuda()")
    old = nbformat.v3.new_notebook(worksheets=[nbformat.v3.new_worksheet(cells=[cell])])
    data = migrate_bytes(tmp_path / "a.ipynb", nbformat.v3.writes_json(old).encode())
    assert nbformat.v3.reads_json(data).worksheets[0].cells[0].input == READY + 'x.to("hpu")'


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_script_keeps_its_form(tmp_path, newline, encoding):
    def saved(header, call):
        cookie = "# coding: latin-1\n" if encoding == "latin-1" else ""
        text = f'{cookie}{header}\f\nif a:\n\ts = "é"; x.{call}'
        return text.replace("\n", newline).encode(encoding)

    before = saved("import torch\n", "cuda()")
    assert migrate_bytes(tmp_path / "a.py", before) == saved(READY, 'to("hpu")')


@pytest.mark.parametrize(
    "cell",
    [
        "%matplotlib inline\nx.cuda()",
        "%%time\nx.cuda()",
        "\n%%capture out\nif a:\n    !ls é \\\n  -l\n    x.cuda()",
        "!ls \\\r\n  -l\r\nx.cuda()\r\n",
        "!echo it's\nfiles = !ls\nx.cuda()\nx?",
        "for i in r:\n    %time y = x.cuda()",
        "y = %time x.cuda()",
        "%time for i in r: pass\nx.cuda()",
        "%timeit -n 3 f()\nx.cuda()",
        "  y = 1\n  x.cuda()",
        "!ls\ny = (x.cuda()\n% 2\n!= 0)",
        pytest.param("!ls\n" * 5000 + "x.cuda()", id="thousands of magics"),
        's = """\n!not a magic\n"""\n!ls\nawait f(x.cuda() % 2)',
    ],
)
def test_python_around_magics_is_rewritten(tmp_path, cell):
    result = migrate_file(save_notebook(tmp_path / "a.ipynb", "pip install tqdm", READY, cell))
    assert sources_of(result.text)[1:] == [READY, cell.replace("cuda()", 'to("hpu")')]
    assert not result.warnings


def test_setup_follows_a_cell_magic_and_precedes_run(tmp_path):
    path = save_notebook(tmp_path / "a.ipynb", "%%capture\n%run models.py", "x.cuda()")
    assert sources_of(migrate_file(path).text)[0] == f"%%capture\n{READY}%run models.py"


def test_names_resolve_across_cells(tmp_path):
    cells = ["from torch import device as D", "d = D('cuda')", "D = dict", "e = D('cuda')"]
    result = migrate_file(save_notebook(tmp_path / "a.ipynb", *cells))
    assert sources_of(result.text)[1:] == ["d = D('hpu')", "D = dict", "e = D('cuda')"]
    nbformat.validate(nbformat.reads(result.text, 4))


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.ipynb", b'{"cells": [', "not valid JSON"),
        ("a.ipynb", b"", "empty"),
        ("a.ipynb", b'{"cells": [{"cell_type": "Code"}]}', "unknown cell_type 'Code'"),
        ("a.ipynb", b"[1]", "not a notebook"),
        ("a.ipynb", b'{"cells": [3]}', "list of objects"),
        ("a.ipynb", b'{"cells": [{"cell_type": "code"}]}', "cell 1 has no text"),
        ("a.ipynb", b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("a.ipynb", b"\n<!DOCTYPE html>", "HTML page"),
        pytest.param("a.ipynb", b"[" * 200_000, "nested too deeply", id="deep"),
        pytest.param("a.py", b"#" * 5_000_001, "limit", id="long"),
        pytest.param("a.py", b"#" * 20_000_001, "limit", id="long, and not read"),
        pytest.param("a.py", b"1" + b"+1" * 501, "limit is 500 levels", id="deep code"),
        pytest.param(
            "a.ipynb", b'{"cells": [' + b"{}," * 100_000 + b"{}]}", "more cells", id="cells"
        ),
        ("a.py", b"\x7fELF\0", "binary"),
        ("a.py", b"\n\ns = '\xe9'", "save it as UTF-8"),
        ("a.py", b"a = 1\nprint 'x'", "not valid Python at line 2"),
        ("a.txt", b"", "expected a .py or .ipynb"),
    ],
)
def test_bad_files_are_named_with_the_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(MigrateError, match=f"{name}: .*{cause}"):
        migrate_file(tmp_path / name)


def test_a_rewrite_that_would_not_parse_is_refused():
    with pytest.raises(MigrateError, match="would not parse"):
        migrate_source("a = (1,\n2); import torch\nx.cuda()")


STATEMENTS = st.sampled_from(
    [
        "import torch",
        "import os; import torch as th  # é",
        "from torch_scatter import scatter",
        "x = f('日本', y.cuda()).cuda(1)",
        "device = 'cuda' if torch.cuda.is_available() else 'cpu'",
        "on = torch.cuda.is_available() and flag",
        "model = torch.nn.Sequential().to(device)",
        "model(x).backward()",
        "model = torch.compile(model)",
        "print(f'{torch.cuda.device_count()}')",
    ]
)
BLOCKS = st.sampled_from(["", "", "if a:\n\t", "def f():\n  ", "for x in r: "])


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.tuples(BLOCKS, STATEMENTS), max_size=8), st.booleans())
def test_any_program_parses_is_stable_and_hides_no_cuda(parts, portable):
    result = migrated("\n".join(map("".join, parts)), portable=portable)
    assert "cuda" not in result.text or any(w.rule == "cuda-left" for w in result.warnings)


def test_loads_neither_torch_nor_ipython_for_plain_python(tmp_path):
    path = save_notebook(tmp_path / "a.ipynb", "import torch", "x.cuda()")
    code = (
        "import sys, migrate; migrate.migrate_file(sys.argv[1]);"
        "print({'torch', 'IPython', 'gdl_kit'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "set()\n"


def test_every_rule_is_in_the_docs_table():
    docs = (Path(__file__).parents[2] / "docs" / "migrate-reference.md").read_text()
    table = docs.partition("\n## Rules\n")[2].partition("\n#")[0]
    assert set(re.findall(r"(?m)^\| `([\w-]+)` \|", table)) == {
        *RULES,
        *_notebook_notes.NAMES,
        _settings.NAME,
    }
