"""A residual gated network (Bresson and Laurent, 2017): each edge opens or shuts each feature."""

from gdl_kit.perf import gul


class GatedLayer(gul.Layer):
    def __init__(self, in_features: int, out_features: int) -> None:
        self.receiver = gul.Linear(in_features, out_features)
        self.sender = gul.Linear(in_features, out_features)
        self.value = gul.Linear(in_features, out_features)
        self.skip = gul.Linear(in_features, out_features)

    def forward(self, g: gul.Graph, h: gul.Value) -> gul.Value:
        wanted, offered, value = self.receiver(h), self.sender(h), self.value(h)
        gate = gul.sigmoid(g.dst(wanted) + g.src(offered))
        return self.skip(h) + g.sum(gate * g.src(value))


class Gated(gul.Model):
    def __init__(self, in_features: int, out_features: int, hidden: int = 64) -> None:
        self.first = GatedLayer(in_features, hidden)
        self.second = GatedLayer(hidden, out_features)

    def forward(self, g: gul.Graph, x: gul.Value) -> gul.Value:
        h = gul.dropout(gul.relu(self.first(g, x)), 0.5)
        return self.second(g, h)
