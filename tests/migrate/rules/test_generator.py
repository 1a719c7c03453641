import pytest

from tests.migrate.tools import CURRENT, flags, rewrites, unchanged


@pytest.mark.parametrize(("portable", "device"), [(False, '"hpu"'), (True, f"str({CURRENT})")])
def test_a_cuda_generator_moves_with_a_warning(portable, device):
    result = flags('torch.Generator(device="cuda")', "generator", "1.22", portable=portable)
    assert result.text.endswith(f"torch.Generator(device={device})")


@pytest.mark.parametrize(
    "source",
    [
        'torch.Generator("hpu").manual_seed(0)',
        'device = torch.device("cuda")\ntorch.Generator(device)',
        "from torch import Generator\nx = x.cuda()\nGenerator(device=x.device)",
    ],
)
def test_a_generator_that_may_be_on_the_card(source):
    flags(source, "generator", "torch.Generator() with no device")


@pytest.mark.parametrize("device", ["", "None", '"cpu"', 'device=torch.device("cpu")'])
def test_a_cpu_generator_is_fine(device):
    made = f"\ntorch.Generator({device})"
    rewrites("x.cuda()" + made, 'x.to("hpu")' + made)


def test_another_class_of_that_name_is_fine():
    made = "\nfrom gan import Generator\nGenerator(100)"
    rewrites("x.cuda()" + made, 'x.to("hpu")' + made)


def test_a_file_that_never_picks_the_card_is_left_alone():
    unchanged("def draws(x):\n    return torch.Generator(x.device)\n")
