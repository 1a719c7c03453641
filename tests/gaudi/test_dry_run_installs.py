import pytest

from gdl_kit.gaudi._dry_run.installs import Installs


def without_installs(script):
    skipped = []
    return " ".join(Installs(skipped.append).remove_from(script).split()), skipped


@pytest.mark.parametrize(
    "command",
    [
        "pip install -q torch",
        "pip3.11 --quiet uninstall -y torch",
        "/opt/env/bin/python -u -m pip install 'a>=1; python_version>\"3\"'",
        "$PYTHON -m pip install a",
        "uv pip install a",
        "sudo -E apt-get -qq update",
        "DEBIAN_FRONTEND=noninteractive apt install -y graphviz > /dev/null 2>&1",
        "conda env update -f environment.yml",
        "pip install a -f wheels/torch-$(python -c 'import torch; print(1)').html",
        "pip install git+file:///a#egg=a",
        "bash -lc 'cd a && pip install .'",
        "python setup.py install",
    ],
)
def test_an_install_is_skipped_whole(command):
    assert without_installs(command) == ("true", [command])


@pytest.mark.parametrize(
    "script",
    [
        "pip list | grep torch",
        "echo pip install a",
        "echo 'a; pip install a'",
        "python train.py --mode install",
        "ls # don't; pip install a",
        "cat > notes <<'END'\npip install a\nEND\nls",
        'echo "never closed',
    ],
)
def test_other_commands_are_untouched(script):
    assert Installs(pytest.fail).remove_from(script) == script


@pytest.mark.parametrize(
    ("script", "left"),
    [
        ("cd a && pip install . && python b.py", "cd a && true && python b.py"),
        ("if [ -d a ]; then pip install a; fi", "if [ -d a ]; then true ; fi"),
        ("# it's needed\npip install a \\\n  b\necho it's", "# it's needed true echo it's"),
        ("(yes | conda install a) | tail -1", "(yes | true ) | tail -1"),
    ],
)
def test_the_rest_of_a_line_still_runs(script, left):
    text, skipped = without_installs(script)
    assert (text, len(skipped)) == (left, 1)
