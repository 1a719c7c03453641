"""Worker: sets up the device under test, and says what it is and which cases there are."""

import platform
from typing import Any

import gdl_kit


def start(emulate: bool) -> None:
    if emulate:
        gdl_kit.gaudi.emulate()
    device = gdl_kit.setup("hpu" if emulate else None, verbose=False)
    import torch

    # A busy card fails here, once, and is not mistaken for the result of a comparison.
    torch.ones(1).to(device).cpu()


def run(step: str) -> Any:
    if step == "cases":
        from gdl_kit.gaudi._doctor.cases import all_cases

        return list(all_cases())
    return {
        "device": gdl_kit.device.current().type,
        "name": gdl_kit.device.name(),
        "emulated": gdl_kit.device.is_emulated(),
        "host_cpu": gdl_kit.device.name("cpu"),
        "system": f"{platform.system()} {platform.machine()}",
    }
