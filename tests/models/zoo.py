"""Models written in odd ways. Each takes images of (1, 4, 4) and gives 3 logits.

`TRAINABLE` must train as they are. `UNFIT` must be refused, with these words.
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

TRAINABLE, UNFIT = [], {}


def trainable(make):
    TRAINABLE.append(make.__name__)
    return make


def unfit(words):
    def register(make):
        UNFIT[make.__name__] = words
        return make

    return register


def matrix(*shape):
    return nn.Parameter(torch.randn(*shape) * 0.4)


def dense(*middle):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 6), *middle, nn.Linear(6, 3))


@trainable
class Matrices(nn.Module):
    def __init__(self):
        super().__init__()
        self.A, self.B, self.C, self.shift = matrix(16, 6), matrix(5, 6), matrix(3, 5), matrix(6)

    def forward(self, x):
        x = (x.flatten(1) @ self.A + self.shift).tanh()
        return torch.einsum("ci,bi->bc", self.C, (self.B @ x.T).T.tanh())


@trainable
class Functional(nn.Module):
    def __init__(self, p=0.5):
        super().__init__()
        self.p, self.kernel, self.offset = p, matrix(6, 1, 3, 3), matrix(6)
        self.layers = nn.ParameterList([matrix(6, 6), matrix(3, 6)])

    def forward(self, x):
        x = F.dropout2d(F.conv2d(x, self.kernel, self.offset).tanh(), self.p, self.training).mean((2, 3))
        x = x + F.gelu(F.linear(x, self.layers[0]))
        return F.linear(torch.dropout(x, self.p, True), self.layers[1])


@trainable
class Shared(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.again, self.tied, self.head = (
            nn.Linear(16, 6),
            nn.Linear(6, 6),
            nn.Linear(6, 6),
            nn.Linear(6, 3),
        )
        self.tied.weight = self.again.weight
        self.unused = nn.Sequential(nn.Linear(6, 6), nn.Dropout())

    def forward(self, x):
        x = self.first(x.flatten(1))
        for _ in range(2):
            x = x + self.again(x.tanh())
        return self.head(self.tied(x).tanh())


@trainable
class FrozenBackbone(nn.Module):
    def __init__(self, in_eval=True):
        super().__init__()
        self.backbone = nn.Sequential(nn.Flatten(), nn.Linear(16, 6), nn.BatchNorm1d(6), nn.Tanh())
        self.backbone.requires_grad_(False).train(not in_eval)
        self.head = nn.Linear(6, 3)

    def forward(self, x):
        return self.head(self.backbone(x))


@trainable
class NoGrad(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = nn.Linear(16, 6), nn.Linear(6, 3)

    def forward(self, x):
        with torch.no_grad():
            x = self.backbone(x.flatten(1))
        return self.head(x)


@trainable
class OnlyAScale(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone, self.temperature = nn.Linear(16, 3), nn.Parameter(torch.ones(()))

    def forward(self, x):
        return self.backbone(x.flatten(1)).detach() * self.temperature


@trainable
class Recurrent(nn.Module):
    def __init__(self, p=0.5):
        super().__init__()
        self.rnn, self.head = nn.GRU(4, 6, 2, batch_first=True, dropout=p), nn.Linear(6, 3)

    def forward(self, x):
        return self.head(self.rnn(x[:, 0])[0][:, -1])


@trainable
class BatchSecond(nn.Module):
    def __init__(self, p=0.5):
        super().__init__()
        self.positions, self.head = matrix(4, 1, 4), nn.Linear(4, 3)
        self.layer = nn.TransformerEncoderLayer(4, 2, 6, dropout=p)

    def forward(self, x):
        return self.head(self.layer(x[:, 0].transpose(0, 1) + self.positions).mean(0))


@trainable
class Attends(nn.Module):
    def __init__(self, p=0.5):
        super().__init__()
        self.p, self.embed, self.project, self.head = p, nn.Embedding(5, 6), nn.Linear(6, 18), nn.Linear(6, 3)

    def forward(self, x):
        x = self.embed((x.flatten(1) * 2 + 2).clamp(0, 4).long())
        x = x + F.scaled_dot_product_attention(*self.project(x).chunk(3, 2), dropout_p=self.p)
        return self.head(x.mean(1))


@trainable
class InPlace(nn.Module):
    def __init__(self, p=0.5):
        super().__init__()
        self.p, self.first, self.second, self.head = (
            p,
            nn.Conv2d(1, 2, 3, padding=1),
            nn.ConvTranspose2d(2, 2, 1, groups=2),
            nn.Linear(32, 3),
        )

    def forward(self, x):
        x = self.first(x.mul_(2))
        F.dropout(x, self.p, self.training, inplace=True)
        branch = self.second(x) * 0.5
        branch.add_(x)
        return self.head(branch.relu_().view(len(x), -1))


@trainable
def parametrized():
    model = dense(nn.Tanh(), parametrizations.spectral_norm(nn.Linear(6, 6)), nn.Tanh())
    parametrizations.weight_norm(model[1])
    return model


@trainable
def weight_normed():
    model = dense(nn.AlphaDropout())
    nn.utils.weight_norm(model[1])
    return model


@trainable
def lazy():
    return nn.Sequential(nn.LazyConv2d(2, 3), nn.LazyBatchNorm2d(), nn.Tanh(), nn.Flatten(), nn.LazyLinear(3))


@trainable
class Closure(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = dense(nn.Tanh())
        self.run = lambda x: self.layers(x)

    def forward(self, x):
        return self.run(x)


@trainable
class Improvises(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = dense(nn.Tanh(), nn.Dropout())
        self.register_buffer("ones", torch.ones(1).expand(1, 3), persistent=False)

    def forward(self, x):
        return self.layers(nn.Dropout().forward(x)) * self.ones


@trainable
class Recomputed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = dense(nn.Tanh(), nn.Dropout())

    def forward(self, x):
        return checkpoint(self.layers, x, use_reentrant=False)


@unfit("TorchScript")
def scripted():
    return torch.jit.script(dense(nn.Dropout()))


@unfit("returns dict")
class Named(Closure):
    def forward(self, x):
        return {"logits": self.layers(x)}


@unfit("returns tuple for 2 examples in training")
class Auxiliary(Closure):
    def forward(self, x):
        return (self.layers(x), self.layers(-x)) if self.training else self.layers(x)


@unfit("modified by an inplace operation")
class Overwrites(Closure):
    def forward(self, x):
        return self.layers(x).exp().mul_(2)


@unfit("no gradient flows")
class Disconnected(Closure):
    def forward(self, x):
        return x.flatten(1)[:, :3]


@unfit("sparse=False")
class Sparse(Attends):
    def __init__(self):
        super().__init__()
        self.embed.sparse = True
