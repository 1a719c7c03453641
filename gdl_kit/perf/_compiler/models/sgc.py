"""SGC (Wu et al., 2019): GCN's smoothing several times over, then one dense layer."""

from gdl_kit.perf import gul


class SGC(gul.Model):
    self_loops = True

    def __init__(self, in_features: int, out_features: int, hops: int = 2) -> None:
        self.hops = hops
        self.linear = gul.Linear(in_features, out_features)

    def forward(self, g: gul.Graph, x: gul.Value) -> gul.Value:
        scale = g.degree() ** -0.5
        weight = g.src(scale) * g.dst(scale)
        for _ in range(self.hops):
            x = g.sum(weight * g.src(x))
        return self.linear(x)
