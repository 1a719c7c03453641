"""GAT (Veličković et al., 2018): each head weighs a node's neighbours by a learned score."""

from gdl_kit.perf import gul


class GATLayer(gul.Layer):
    def __init__(self, in_features: int, width: int, heads: int) -> None:
        self.heads = heads
        self.linear = gul.Linear(in_features, heads * width, bias=False)
        self.as_source = gul.Parameter(heads, width)
        self.as_target = gul.Parameter(heads, width)
        self.bias = gul.Parameter(heads * width, init=0)

    def forward(self, g: gul.Graph, h: gul.Value) -> gul.Value:
        z = gul.split_heads(self.linear(h), self.heads)
        sent, received = gul.dot(z, self.as_source), gul.dot(z, self.as_target)
        attention = g.softmax(gul.leaky_relu(g.src(sent) + g.dst(received), 0.2))
        return gul.join_heads(g.sum(attention * g.src(z))) + self.bias


class GAT(gul.Model):
    self_loops = True

    def __init__(
        self, in_features: int, out_features: int, width: int = 16, heads: int = 4
    ) -> None:
        self.first = GATLayer(in_features, width, heads)
        self.second = GATLayer(heads * width, out_features, heads=1)

    def forward(self, g: gul.Graph, x: gul.Value) -> gul.Value:
        h = gul.dropout(gul.elu(self.first(g, x)), 0.5)
        return self.second(g, h)
