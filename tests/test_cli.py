from gdl_kit._internal.paths import bundled_folder
from gdl_kit.cli import main

FIRST = "gaudi/01_first_gcn.ipynb"


def test_notebooks_are_copied_but_never_over_edits(tmp_path, capsys):
    book = tmp_path / "my book"
    assert main(["notebooks", str(book)]) == 0
    assert (book / FIRST).read_bytes() == (bundled_folder("notebooks") / FIRST).read_bytes()
    assert f"jupyter lab '{book}'" in capsys.readouterr().out

    (book / FIRST).write_text("my work")
    (book / "README.md").unlink()
    assert main(["notebooks", str(book)]) == 0
    assert (book / FIRST).read_text() == "my work"
    assert (book / "README.md").exists()
    assert f"kept your {FIRST}" in capsys.readouterr().out


def test_a_dangling_link_is_not_written_through(tmp_path):
    (tmp_path / "README.md").symlink_to(tmp_path / "elsewhere")
    assert main(["notebooks", str(tmp_path)]) == 0
    assert not (tmp_path / "elsewhere").exists()


def test_a_file_is_refused_as_the_folder(tmp_path, capsys):
    (tmp_path / "file").write_text("mine")
    assert main(["notebooks", str(tmp_path / "file")]) == 2
    assert "is a file; name a folder" in capsys.readouterr().err
