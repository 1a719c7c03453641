"""Gives the emulated `torch.hpu` a card to take. Counting cards and seeding do not take it."""

import functools
import os

from . import _driver, hpu
from .distributed import hccl

NAME = "stand-in for a Gaudi, running on the host CPU"
# torch itself calls `_lazy_init` before the first tensor.
TAKE_THE_CARD = """
    init current_device synchronize get_device_name get_device_capability get_device_properties
    get_arch_list memory_allocated max_memory_allocated memory_reserved max_memory_reserved
    memory_cached max_memory_cached memory_usage memory_stats memory_summary mem_get_info
    reset_peak_memory_stats reset_accumulated_memory_stats get_rng_state set_rng_state
""".split()


def install():
    hpu._lazy_init = _driver.acquire
    hpu.is_initialized = lambda: _driver.held is not None
    hpu.device_count = lambda: len(_driver.modules())
    hpu.is_available = lambda: bool(_driver.modules())
    hpu.get_device_name = lambda device=None: NAME
    for name in TAKE_THE_CARD:
        setattr(hpu, name, _taking_the_card(getattr(hpu, name)))
    _assign_card_to_rank()


def _taking_the_card(function):
    @functools.wraps(function)
    def call(*arguments, **options):
        hpu._lazy_init()
        return function(*arguments, **options)

    return call


def _assign_card_to_rank():
    """Only one of several ranks gets a card from HABANA_VISIBLE_MODULES."""
    world_size, _, local_rank = hccl.initialize_distributed_hpu()
    if "HLS_MODULE_ID" in os.environ or world_size == 1 or local_rank == -1:
        return
    listed = os.environ.get("HABANA_VISIBLE_MODULES")
    if listed is None:
        os.environ["HLS_MODULE_ID"] = str(local_rank)
    elif local_rank < len(listed.split(",")):
        os.environ["HLS_MODULE_ID"] = listed.split(",")[local_rank]
    else:
        raise AssertionError("There is not enough devices available for training.")
