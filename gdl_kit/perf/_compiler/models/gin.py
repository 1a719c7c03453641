"""GIN (Xu, Hu, Leskovec and Jegelka, 2019): a plain sum, then a small network."""

from gdl_kit.perf import gul


class GINLayer(gul.Layer):
    def __init__(self, in_features: int, out_features: int, hidden: int = 64) -> None:
        self.eps = gul.Parameter(1, init=0)
        self.inner = gul.Linear(in_features, hidden)
        self.outer = gul.Linear(hidden, out_features)

    def forward(self, g: gul.Graph, h: gul.Value) -> gul.Value:
        total = (1 + self.eps) * h + g.sum(g.src(h))
        return self.outer(gul.relu(self.inner(total)))


class GIN(gul.Model):
    def __init__(self, in_features: int, out_features: int, hidden: int = 64) -> None:
        self.first = GINLayer(in_features, hidden)
        self.second = GINLayer(hidden, out_features)

    def forward(self, g: gul.Graph, x: gul.Value) -> gul.Value:
        h = gul.dropout(gul.relu(self.first(g, x)), 0.5)
        return self.second(g, h)
