"""GraphSAGE (Hamilton, Ying and Leskovec, 2017): a node's own row, and its neighbours' mean."""

from gdl_kit.perf import gul


class SAGELayer(gul.Layer):
    def __init__(self, in_features: int, out_features: int) -> None:
        self.own = gul.Linear(in_features, out_features)
        self.neighbours = gul.Linear(in_features, out_features, bias=False)

    def forward(self, g: gul.Graph, h: gul.Value) -> gul.Value:
        return self.own(h) + g.mean(g.src(self.neighbours(h)))


class SAGE(gul.Model):
    def __init__(self, in_features: int, out_features: int, hidden: int = 64) -> None:
        self.first = SAGELayer(in_features, hidden)
        self.second = SAGELayer(hidden, out_features)

    def forward(self, g: gul.Graph, x: gul.Value) -> gul.Value:
        h = gul.dropout(gul.relu(self.first(g, x)), 0.5)
        return self.second(g, h)
