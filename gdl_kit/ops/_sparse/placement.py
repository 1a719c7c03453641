"""The methods that a `SparseTensor` shares with a tensor: device, type and autograd."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gdl_kit._internal import torch_private
from gdl_kit.ops._sparse.storage import SparseStorage

if TYPE_CHECKING:
    from typing_extensions import Self


class Placement:
    """As in torch_sparse, `device`, `dtype`, `is_cuda` and `requires_grad` are methods."""

    storage: SparseStorage

    @classmethod
    def from_storage(cls, storage: SparseStorage) -> Self:
        matrix = cls.__new__(cls)
        matrix.storage = storage.copy()
        return matrix

    def _with(self, storage: SparseStorage) -> Self:
        return self if storage is self.storage else self.from_storage(storage)

    def copy(self) -> Self:
        return self.from_storage(self.storage)

    def clone(self) -> Self:
        return self.from_storage(self.storage.clone())

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Takes what `Tensor.to` takes. A type applies to the values, if there are any."""
        device, dtype, non_blocking, _ = torch_private.parse_to_arguments(*args, **kwargs)
        matrix = self if dtype is None else self.type(dtype, non_blocking)
        return matrix if device is None else matrix.to_device(device, non_blocking)

    def device(self) -> torch.device:
        return self.storage._pattern.device

    def to_device(self, device: torch.device | str, non_blocking: builtins.bool = False) -> Self:
        return self._with(self.storage.to_device(device, non_blocking))

    def device_as(self, tensor: Tensor, non_blocking: builtins.bool = False) -> Self:
        return self.to_device(tensor.device, non_blocking)

    def cpu(self) -> Self:
        return self.to_device("cpu")

    def cuda(self, device: Any = None, non_blocking: builtins.bool = False) -> Self:
        if isinstance(device, builtins.int):
            device = torch.device("cuda", device)
        return self.to_device(device or "cuda", non_blocking)

    def is_cuda(self) -> builtins.bool:
        """True on any accelerator, since on False libraries convert to torch's sparse layouts."""
        return self.device().type != "cpu"

    def pin_memory(self) -> Self:
        return self.from_storage(self.storage.pin_memory())

    def is_pinned(self) -> builtins.bool:
        return self.storage.is_pinned()

    def share_memory_(self) -> Self:
        self.storage.share_memory_()
        return self

    def is_shared(self) -> builtins.bool:
        return self.storage.is_shared()

    def detach(self) -> Self:
        value = self.storage.value()
        return self.from_storage(
            self.storage.set_value(None if value is None else value.detach(), "coo")
        )

    def detach_(self) -> Self:
        if (value := self.storage.value()) is not None:
            self.storage.set_value_(value.detach(), "coo")
        return self

    def requires_grad(self) -> builtins.bool:
        value = self.storage.value()
        return value is not None and value.requires_grad

    def requires_grad_(
        self, requires_grad: builtins.bool = True, dtype: torch.dtype | None = None
    ) -> Self:
        """A matrix without values first gets ones, of `dtype`."""
        if requires_grad or self.storage.has_value():
            value = self._value_or_ones(dtype).requires_grad_(requires_grad)
            self.storage.set_value_(value, "coo")
        return self

    def _value_or_ones(self, dtype: torch.dtype | None = None) -> Tensor:
        if (value := self.storage.value()) is not None:
            return value
        return torch.ones(self.storage._pattern.nnz, dtype=dtype, device=self.device())

    def dtype(self) -> torch.dtype:
        value = self.storage.value()
        return torch.float32 if value is None else value.dtype

    def is_floating_point(self) -> builtins.bool:
        return self.dtype().is_floating_point

    def type(self, dtype: torch.dtype, non_blocking: builtins.bool = False) -> Self:
        return self._with(self.storage.type(dtype, non_blocking))

    def type_as(self, tensor: Tensor, non_blocking: builtins.bool = False) -> Self:
        return self.type(tensor.dtype, non_blocking)

    def bfloat16(self) -> Self:
        return self.type(torch.bfloat16)

    def half(self) -> Self:
        return self.type(torch.float16)

    def float(self) -> Self:
        return self.type(torch.float32)

    def double(self) -> Self:
        return self.type(torch.float64)

    def bool(self) -> Self:
        return self.type(torch.bool)

    def byte(self) -> Self:
        return self.type(torch.uint8)

    def char(self) -> Self:
        return self.type(torch.int8)

    def short(self) -> Self:
        return self.type(torch.int16)

    def int(self) -> Self:
        return self.type(torch.int32)

    def long(self) -> Self:
        return self.type(torch.int64)
