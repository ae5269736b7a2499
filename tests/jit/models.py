"""Models that PyTorch scripts and traces, each with the shapes of its inputs."""

# ruff: noqa: UP032  (TorchScript formats with `str.format`)

import enum
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ConvNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding="same"), nn.BatchNorm2d(4), nn.ReLU())
        self.body = nn.Sequential(
            nn.MaxPool2d(2),
            nn.Conv2d(4, 4, 3, padding=1, groups=2, padding_mode="reflect"),
            nn.GroupNorm(2, 4),
            nn.SiLU(inplace=True),
            nn.ConvTranspose2d(4, 4, 2, 2),
            nn.InstanceNorm2d(4),
            nn.AvgPool2d(2),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.Dropout(0.25),
        )
        self.head = nn.Linear(16, 2)

    def forward(self, x):
        x = self.stem(x)
        x = F.adaptive_avg_pool2d(x + self.body(x), 2)
        return self.head(x.view(x.size(0), x.size(1) * 4)).log_softmax(1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True, proj_size=2)
        self.gru, self.rnn = nn.GRU(4, 3, bias=False), nn.RNN(3, 3, nonlinearity="relu")
        self.cell = nn.LSTMCell(3, 2)

    def forward(self, x):
        x, (_, memory) = self.lstm(x)
        x = self.rnn(self.gru(x)[0])[0]
        return self.cell(x[-1])[0].sum() + memory


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 2)

    def forward(self, x):
        packed = nn.utils.rnn.pack_padded_sequence(x, torch.tensor([2, 4]), enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], total_length=5)[0]


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Transformer(4, 2, 2, 1, 8, 0.0, "gelu", batch_first=True)
        self.register_buffer("padding", torch.tensor([[0, 0, 0], [0, 0, 1]]).bool())
        self.register_buffer("future", torch.ones(3, 3).triu(1).bool())

    def forward(self, x):
        return self.net(x, x.flip(1), tgt_mask=self.future, src_key_padding_mask=self.padding)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.layer = nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True, norm_first=True)
        self.words, self.scores = nn.Embedding(3, 4), nn.Linear(4, 3)
        self.scores.weight = self.words.weight
        self.register_buffer("future", torch.ones(3, 3).triu(1).bool())

    def forward(self, x):
        x = self.layer(x + self.words(torch.arange(3)), self.future)
        x, weights = self.attention(x, x, x, attn_mask=self.future)
        assert weights is not None
        return self.scores(x) + weights


class Forces(nn.Module):
    def __init__(self):
        super().__init__()
        self.energy = nn.Sequential(nn.Linear(3, 4), nn.Softplus(), nn.Linear(4, 1, bias=False))

    def forward(self, x):
        x = x.detach().requires_grad_(True)
        slope = torch.autograd.grad([self.energy(x).sum()], [x], create_graph=True)[0]
        assert slope is not None
        return F.mse_loss(-slope, x)


NETWORKS = {
    ConvNet: (2, 3, 8, 8),
    Recurrent: (2, 3, 3),
    Packed: (4, 2, 3),
    Transformer: (2, 3, 4),
    Attention: (2, 3, 4),
    Forces: (5, 3),
}


class Result(NamedTuple):
    values: Tensor
    notes: dict[str, list[int]]


class Mode(enum.Enum):
    PLAIN = 1
    DOUBLED = 2


class Counter:
    def __init__(self, start: int):
        self.count = start

    def advance(self, by: int = 1):
        self.count += by
        return self.count


class Restored(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = torch.ones(1)

    @torch.jit.export
    def __getstate__(self):
        return self.offset * 2, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, bool]):
        self.offset, self.training = state[0] + 1, state[1]


@torch.jit.interface
class Layer(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


def shifted(module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (inputs[0] + 1,)


def doubled(module, inputs: tuple[Tensor], output: Tensor):
    return output * 2


def scaled(x: Tensor, by: float = 2.0):
    return x * by


class Language(nn.Module):
    """Uses the constructs of TorchScript."""

    limit: torch.jit.Final[int] = 4
    seen: list[int]

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleDict({"lambda": nn.Tanh(), "a-b": nn.Linear(3, 3)})
        self.choices, self.restored = nn.ModuleList([nn.ReLU(), nn.Sigmoid()]), Restored()
        self.layers["a-b"].register_forward_pre_hook(shifted)
        self.layers["a-b"].register_forward_hook(doubled)
        self.mode, self.counter = Mode.DOUBLED, torch.jit.script(Counter)(0)
        self.seen, self.table, self.weights = [], {"é": 1.5}, [torch.ones(3)]
        self.place = torch.device("cpu")

    @torch.jit.export
    def cast(self, x, dtype: torch.dtype = torch.float16):
        same = torch.zeros(1, dtype=x.dtype, device=self.place, layout=x.layout)
        return x.to(dtype), same.contiguous(memory_format=torch.contiguous_format), dtype == x.dtype

    @torch.jit.export
    def numbers(self, a: int, b: float):
        rounded = [a // 2, a % 3, a << 1, int(-b), abs(a), max([a, 1])]
        return rounded, [a / 2, a**2, b // 2, float(round(b)), min(a, b), float("-inf")], 2 - 1j

    @torch.jit.export
    def note(self, x):
        self.seen.append(x.numel())
        return x.sin()

    @torch.jit.export
    def text(self, line: str):
        words = sorted(line.strip().upper().split(" "))
        return "-".join(words)[1:], "{} of {}".format(line.find("c"), len(line)), "b" in line

    def forward(self, x, bias: Tensor | None = None, extra: int | list[int] = 1):
        if x.dim() != 2:
            raise ValueError("{} dimensions".format(x.dim()))
        for layer in self.layers.values():
            x = layer(x)
        choice: Layer = self.choices[len(self.seen) % 2]
        x = choice.forward(x) + self.restored.offset + self.weights[0] * self.table["é"]
        if bias is not None:
            x = x + bias
        steps = 0
        while steps < self.limit:
            steps += 1
            if steps == 2:
                continue
            if x.sum() > 1000:
                break
            x[0, ::2] += steps
        with torch.no_grad():
            fixed = x.mean()
        if self.mode == Mode.DOUBLED:
            x = torch.jit.wait(torch.jit.fork(scaled, x)) - fixed
        self.seen.append(self.counter.advance(steps))
        notes = {"seen": self.seen[::-1], "shape": x.shape, "gone": [self.mode.value]}
        del notes["gone"]
        if isinstance(extra, int):
            notes["extra"] = [extra * each for each in range(5, 0, -2)]
        else:
            best: list[int] = x.argmax(1).tolist()
            notes["extra"] = extra + best
        return Result(torch.cat(x.split(1)[::-1])[x > 0], notes)


class Sparse(nn.Module):
    def __init__(self):
        super().__init__()
        matrix = torch.tensor([[1.0, 2.0], [0.0, 3.0]], dtype=torch.float64)
        self.listed = nn.Parameter(matrix.to_sparse())
        self.register_buffer("rows", matrix.to_sparse_csr())

    def forward(self, x):
        made = torch.sparse_coo_tensor(torch.tensor([[1, 0], [0, 1]]), x[0, :2], (2, 2)).coalesce()
        return (
            torch.sparse.mm(self.listed, x) + self.rows @ x + made.t().mm(x),
            torch.sparse.addmm(x, made, x, alpha=2.0),
            torch.sparse.softmax(self.listed, 1).to_dense(),
            x.to_sparse(1).to_dense() * made.values().sum() + made.indices().sum(),
        )
