"""A whole training step through the sequence layers replays, and gives eager's numbers."""

import pytest

import rushlight
from rushlight import nn

MODELS = {
    "transformer layer": lambda: nn.TransformerEncoderLayer(4, 2, 4, batch_first=True),
    "lstm": lambda: nn.LSTM(4, 3, batch_first=True),
}


@pytest.mark.parametrize("name", MODELS)
def test_training_step_replays(name):
    def train(wrap):
        rushlight.manual_seed(0)
        model = MODELS[name]()
        optimizer = rushlight.optim.SGD(model.parameters(), lr=0.1)

        def step(x, padding):
            optimizer.zero_grad()
            output = model(x)[0] if name == "lstm" else model(x, src_key_padding_mask=padding)
            loss = (output - 1).square().mean()
            loss.backward()
            optimizer.step()
            return loss.detach()

        run, padding = wrap(step), rushlight.tensor([[False, True], [False, False]])
        return [run(rushlight.randn(2, 2, 4), padding).item() for _ in range(8)]

    compiled = train(lambda step: rushlight.compile(step, fullgraph=True))
    assert compiled == pytest.approx(train(lambda step: step), rel=1e-4)
