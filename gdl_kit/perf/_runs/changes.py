"""Makes a variant's changes to a user's model, and says what each of them did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch_geometric.nn import GPSConv

from gdl_kit import gaudi, nn
from gdl_kit._internal.torch_private import BatchNormBase, load_dynamo
from gdl_kit.perf._runs.batches import Step
from gdl_kit.perf._runs.variants import ADAPTED, COMPILED, CONVERTED, PADDED


@dataclass
class Changes:
    """`made` names the changes that had an effect, and `notes` describes all that were tried."""

    made: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def adapt(self, device: torch.device) -> None:
        adaptation = gaudi.adapt()
        if device.type != "hpu":
            self.notes.append("adapt() acts only on Gaudi, so it changes nothing on this device.")
        elif adaptation.reroutes:
            self.made.append(ADAPTED)
            self.notes.append(
                f"adapt() put {len(adaptation.reroutes)} reroutes in force, which act only if the "
                "model uses their operators."
            )
        else:
            self.notes.append("adapt() found nothing to reroute on this release.")

    def convert(self, model: torch.nn.Module) -> None:
        report = nn.convert(model)
        if report.swapped:
            self.made.append(CONVERTED)
        # PyG's BatchNorm holds one of torch's, and the two are one layer to their user.
        layers = [
            kind
            for name, kind in report.swapped.items()
            if not name or name.rpartition(".")[0] not in report.swapped
        ]
        self.notes.append(f"convert() swapped {_counted(layers) or 'nothing'}.")
        if report.left:
            self.notes.append(f"It left {_counted(report.left.values(), '; ')}.")

    def pad(self, steps: Sequence[Step], model: torch.nn.Module, code: Any) -> list[Step]:
        """Pad the batches to one shape, and let the model's batch norms take a mask."""
        is_dense = "ptr" in steps[0].data and (
            hasattr(code, "to_dense_batch")
            or any(isinstance(module, GPSConv) for module in model.modules())
        )
        batches = [step.data for step in steps]
        # The loader takes its sizes from the first batches, and its second size is only a reserve.
        largest_first = sorted(batches, key=lambda batch: -batch.num_nodes - batch.num_edges)
        buckets = nn.PaddedLoader(largest_first, buckets=2, dense=is_dense).buckets
        padded = list(nn.PaddedLoader(batches, buckets, dense=is_dense))
        added = sum(batch.num_nodes for batch in padded) / sum(b.num_nodes for b in batches) - 1
        self.made.append(PADDED)
        self.notes.append(
            f"PaddedLoader{'(dense=True)' if is_dense else ''} gave the batches a fixed shape, "
            f"with {added:.0%} more nodes."
        )
        if norms := [module for module in model.modules() if isinstance(module, BatchNormBase)]:
            nn.convert(torch.nn.ModuleList(norms))
            self.notes.append("The batch norms are the kit's, and masked() hides the padding.")
        return [step._replace(data=batch) for step, batch in zip(steps, padded, strict=True)]

    def note_compilation(self, in_warm_up: int) -> None:
        """Call it after training, with what `count_compiled_graphs` gave after the warm-up."""
        if not in_warm_up:
            self.notes.append("torch.compile compiled nothing.")
            return
        self.made.append(COMPILED)
        if in_warm_up == 1:
            self.notes.append("The model compiled as one graph.")
        else:
            self.notes.append(
                f"The model compiled as {in_warm_up} graphs; TORCH_LOGS=graph_breaks shows why."
            )
        if later := count_compiled_graphs() - in_warm_up:
            self.notes.append(
                f"After the warm-up it compiled {later} more, as it does if a shape depends on the "
                "data. PyG's layers that edit self-loops have such shapes, and the kit's do not."
            )


def count_compiled_graphs() -> int:
    return load_dynamo().counters["stats"]["unique_graphs"]


def _counted(names: Iterable[str], separator: str = ", ") -> str:
    return separator.join(f"{count} {name}" for name, count in Counter(names).items())
