"""The class `PaddedLoader`."""

import itertools
import random
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from gdl_kit.nn._padding import layout, pad
from gdl_kit.nn._padding.buckets import Bucket, choose_buckets, cover, grown, holds, read_buckets

_SURVEY_BATCHES, _SURVEY_EPOCHS = 32, 4


class PaddedLoader:
    """A loader's batches, in its order, each padded to the smallest of a few sizes that holds it.

    Wraps PyG's `DataLoader`, `NeighborLoader`, `LinkNeighborLoader` or `ClusterLoader`. Padding
    edges touch only padding nodes, which belong to a spare last graph. Integer labels are padded
    with -100, which `cross_entropy` and `nll_loss` skip; other losses need the masks.

    Masks are True on real rows: `node_mask`, `edge_mask`, and where they apply `graph_mask`,
    `seed_mask` (`[batch_size]`) and `edge_label_mask`. `num_graphs` and `batch_size` are the padded
    lengths, also in a short last batch. Batch norms get the masks through `masked`.

    Args:
        loader: the constructor reads up to 32 batches, then restores the random generators.
        buckets: the largest number of sizes to choose, or the sizes: `(nodes, edges)` pairs, or
            another loader's `buckets`. A batch that fits none adds a larger one, with a warning.
    """

    def __init__(self, loader: Iterable[Data], buckets: int | Iterable[Sequence[int]] = 4) -> None:
        if isinstance(loader, (Iterator, Data)) or not isinstance(loader, Iterable):
            raise TypeError(
                f"expected a loader that can be read more than once, got {type(loader).__name__}"
            )
        self.loader = loader
        self._layout = layout.Layout()
        needs = self._survey()
        if isinstance(buckets, int) and buckets >= 1:
            self._buckets = choose_buckets(needs, buckets)
        else:
            self._buckets = read_buckets(buckets, needs)

    @property
    def buckets(self) -> tuple[Bucket, ...]:
        """The sizes, smallest first."""
        return tuple(self._buckets)

    @property
    def dataset(self) -> Any:
        """The wrapped loader's dataset."""
        return self.loader.dataset  # type: ignore[attr-defined]

    def __len__(self) -> int:
        return len(self.loader)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Data]:
        for batch in self.loader:
            rows = layout.count_rows(batch)
            kinds = self._layout.learn(batch, rows)
            yield pad.pad(batch, rows, kinds, self._bucket_for(batch, rows))

    def __repr__(self) -> str:
        sizes = [bucket[:2] for bucket in self._buckets]
        return f"PaddedLoader({type(self.loader).__name__}, buckets={sizes})"

    def _survey(self) -> list[Bucket]:
        needs = []
        epochs = itertools.chain.from_iterable(itertools.repeat(self.loader, _SURVEY_EPOCHS))
        with _same_random_state(self.loader):
            for batch in itertools.islice(epochs, _SURVEY_BATCHES):
                rows = layout.count_rows(batch)
                self._layout.learn(batch, rows)
                needs.append(pad.need(batch, rows))
        if not needs:
            raise ValueError("the loader gave no batch to take sizes from")
        return needs

    def _bucket_for(self, batch: Data, rows: dict[str, int]) -> Bucket:
        for bucket in self._buckets:
            if holds(bucket, pad.need(batch, rows, bucket.seeds)):
                return bucket
        bucket = cover(self._buckets)
        while not holds(bucket, need := pad.need(batch, rows, bucket.seeds)):
            bucket = grown(bucket, need)
        self._buckets.append(bucket)
        counts = ", ".join(f"{count} {kind}" for kind, count in rows.items())
        warnings.warn(
            f"a batch of {counts} fits no bucket, so {bucket} was added: one more shape to "
            "compile. Pass larger `buckets` to avoid it.",
            stacklevel=3,
        )
        return bucket


@contextmanager
def _same_random_state(loader: Any) -> Iterator[None]:
    batch_sampler = getattr(loader, "batch_sampler", None)
    samplers = [getattr(owner, "sampler", None) for owner in (loader, batch_sampler)]
    own = [getattr(owner, "generator", None) for owner in (loader, batch_sampler, *samplers)]
    generators = [torch.default_generator, *(g for g in own if isinstance(g, torch.Generator))]
    states = [generator.get_state() for generator in generators]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
