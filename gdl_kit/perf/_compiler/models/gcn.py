"""GCN (Kipf and Welling, 2017): a sum over neighbours, scaled by both ends' degrees."""

from gdl_kit.perf import gul


class GCNLayer(gul.Layer):
    def __init__(self, in_features: int, out_features: int) -> None:
        self.linear = gul.Linear(in_features, out_features, bias=False)
        self.bias = gul.Parameter(out_features, init=0)

    def forward(self, g: gul.Graph, h: gul.Value) -> gul.Value:
        scale = g.degree() ** -0.5
        return g.sum(g.src(scale) * g.dst(scale) * g.src(self.linear(h))) + self.bias


class GCN(gul.Model):
    self_loops = True

    def __init__(self, in_features: int, out_features: int, hidden: int = 64) -> None:
        self.first = GCNLayer(in_features, hidden)
        self.second = GCNLayer(hidden, out_features)

    def forward(self, g: gul.Graph, x: gul.Value) -> gul.Value:
        h = gul.dropout(gul.relu(self.first(g, x)), 0.5)
        return self.second(g, h)
