"""What a user would write in place of `gdl-kit serve`: FastAPI around PyG, with pyg-lib's sampler.

It has uvloop, httptools and orjson, as the kit has, and uses nothing of the kit. The benchmark
tunes it through POST /setting, which saves loading the graph again for each setting.
"""

import argparse
import asyncio
import gc
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import orjson
import torch
import torch_geometric.typing
import uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel
from torch_geometric.data import Data
from torch_geometric.sampler import NeighborSampler, NodeSamplerInput

from benchmarks._served_model import Model

Rows = list[list[float]]


class Query(BaseModel):
    nodes: list[int]


class Setting(BaseModel):
    threads: int = 1
    batch_size: int = 1  # in requests; with 1 there is no queue
    on_thread: bool = False  # whether a batch runs beside the event loop, or holds it up
    trimmed: bool = False  # whether each layer computes only the rows that the next one reads


class Predictor:
    def __init__(self, graph: Path, weights: Path, classes: int, fan_out: list[int]) -> None:
        data = Data(**torch.load(graph))
        self.x, self.sampler = data.x, NeighborSampler(data, fan_out)  # a loader would add time
        self.model = Model(data.num_features, classes).eval()
        self.model.load_state_dict(torch.load(weights))
        self.setting = Setting()

    @torch.inference_mode()
    def predict(self, nodes: list[int]) -> Rows:
        if torch.get_num_threads() != self.setting.threads:  # each thread has a count of its own
            torch.set_num_threads(self.setting.threads)
        targets = list(dict.fromkeys(nodes))  # pyg-lib needs them to differ
        sample = self.sampler.sample_from_nodes(NodeSamplerInput(None, torch.tensor(targets)))
        x, edge_index = self.x.index_select(0, sample.node), torch.stack([sample.row, sample.col])
        if self.setting.trimmed:  # the model's forward pass, rewritten by hand
            x = self.model.first((x, x[: sum(sample.num_sampled_nodes[:2])]), edge_index).relu()
            last_hop = edge_index[:, : sample.num_sampled_edges[0]]
            output = self.model.second((x, x[: len(targets)]), last_hop)
        else:
            output = self.model(x, edge_index)[: len(targets)]
        rows = dict(zip(targets, output.tolist(), strict=True))
        return [rows[node] for node in nodes]


def create_app(predictor: Predictor) -> FastAPI:
    waiting: asyncio.Queue[tuple[list[int], asyncio.Future[Rows]]] = asyncio.Queue()

    async def run_batches() -> None:
        """A batch is what arrived during the last one, so the model never idles."""
        while True:
            batch = [await waiting.get()]
            while len(batch) < predictor.setting.batch_size and not waiting.empty():
                batch.append(waiting.get_nowait())
            targets = [node for nodes, _ in batch for node in nodes]
            if predictor.setting.on_thread:
                rows = await asyncio.to_thread(predictor.predict, targets)
            else:
                rows = predictor.predict(targets)
            start = 0
            for nodes, future in batch:
                future.set_result(rows[start : start + len(nodes)])
                start += len(nodes)
            await asyncio.sleep(0)  # lets these answers leave before the next batch

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        batches = asyncio.create_task(run_batches())
        yield
        batches.cancel()

    app = FastAPI(lifespan=lifespan, openapi_url=None)

    @app.post("/predict")
    async def predict(query: Query) -> Response:
        if predictor.setting.batch_size == 1:
            rows = predictor.predict(query.nodes)
        else:
            future = asyncio.get_running_loop().create_future()
            waiting.put_nowait((query.nodes, future))
            rows = await future
        body = orjson.dumps({"nodes": query.nodes, "outputs": rows})
        return Response(body, media_type="application/json")

    @app.post("/setting")
    async def change(setting: Setting) -> None:
        predictor.setting = setting

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", type=Path, required=True)
    parser.add_argument("--weights", type=Path, required=True)
    parser.add_argument("--out-features", type=int, required=True)
    parser.add_argument("--fan-out", type=int, nargs="+", required=True)
    options = parser.parse_args()
    if not torch_geometric.typing.WITH_PYG_LIB:
        raise SystemExit("This needs the real pyg-lib: run it with .peers/bin/python (make peers).")
    app = create_app(
        Predictor(options.graph, options.weights, options.out_features, options.fan_out)
    )
    gc.collect()
    gc.freeze()  # these two are the kit's settings as well
    gc.set_threshold(50_000)
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    config = uvicorn.Config(
        app,
        loop="uvloop",
        http="httptools",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="warning",
    )
    uvicorn.Server(config).run([listener])
