"""APPNP (Gasteiger, Bojchevski and Günnemann, 2019): predict, then spread by personal PageRank."""

from gdl_kit.perf import gul


class PageRankStep(gul.Layer):
    def __init__(self, restart: float) -> None:
        self.restart = restart

    def forward(self, g: gul.Graph, z: gul.Value, start: gul.Value) -> gul.Value:
        scale = g.degree() ** -0.5
        spread = g.sum(g.src(scale) * g.dst(scale) * g.src(z))
        return (1 - self.restart) * spread + self.restart * start


class APPNP(gul.Model):
    self_loops = True

    def __init__(self, in_features: int, out_features: int, hops: int = 10) -> None:
        self.hops = hops
        self.inner = gul.Linear(in_features, 64)
        self.outer = gul.Linear(64, out_features)
        self.step = PageRankStep(restart=0.1)

    def forward(self, g: gul.Graph, x: gul.Value) -> gul.Value:
        start = self.outer(gul.dropout(gul.relu(self.inner(x)), 0.5))
        z = start
        for _ in range(self.hops):
            z = self.step(g, z, start)
        return z
