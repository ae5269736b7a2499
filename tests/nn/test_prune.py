import pytest
import torch.nn.utils.prune  # noqa: F401 (PyTorch does not load it by itself)

METHODS = [
    lambda prune, m: prune.identity(m, "weight"),
    lambda prune, m: prune.random_unstructured(m, "weight", 0.3),
    lambda prune, m: prune.l1_unstructured(m, "weight", 4),
    lambda prune, m: prune.l1_unstructured(m, "weight", 0.2, importance_scores=m.weight.cos()),
    lambda prune, m: prune.random_structured(m, "weight", 1, dim=0),
    lambda prune, m: prune.ln_structured(m, "weight", 0.3, n=1, dim=-1),
    lambda prune, m: prune.custom_from_mask(m, "weight", m.weight > 0),
    lambda prune, m: prune.global_unstructured(
        [(m, "weight"), (m, "bias")], prune.L1Unstructured, amount=0.25
    ),
]


@pytest.mark.parametrize("method", METHODS)
def test_pruning_twice_training_and_removal(agree, method):
    def story(library):
        prune, layer = library.nn.utils.prune, library.nn.Linear(5, 4)
        weight, seen = layer.weight, [prune.is_pruned(layer)]
        for _ in range(2):
            method(prune, layer)
            layer(library.ones(5)).sum().backward()
            seen += [layer.weight_mask.clone(), weight.grad.clone(), len(layer._forward_pre_hooks)]
        seen += [prune.is_pruned(layer), list(layer.state_dict())]
        assert prune.remove(layer, "weight").weight is weight
        return seen, layer.state_dict()

    agree(story)


def test_own_method(agree):
    def story(library):
        class Negative(library.nn.utils.prune.BasePruningMethod):
            PRUNING_TYPE = "unstructured"

            def compute_mask(self, t, default_mask):
                return default_mask * (t > 0)

        layer = library.nn.Linear(3, 3)
        Negative.apply(layer, "weight")
        return layer.weight, Negative().prune(library.randn(4))

    agree(story)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda prune, m: prune.l1_unstructured(m, "weight", 1.5),
        lambda prune, m: prune.l1_unstructured(m, "weight", 5),
        lambda prune, m: prune.l1_unstructured(m, "weight", "1"),
        lambda prune, m: prune.l1_unstructured(m, "other", 1),
        lambda prune, m: prune.ln_structured(m, "bias", 1, 2, 0),
        lambda prune, m: prune.ln_structured(m, "weight", 1, 2, 2),
        lambda prune, m: prune.custom_from_mask(m, "weight", m.bias),
        lambda prune, m: prune.global_unstructured(
            [(m, "weight")], prune.RandomStructured, amount=1
        ),
        lambda prune, m: prune.remove(m, "weight"),
    ],
)
def test_misuse(both_refuse, misuse):
    both_refuse(lambda library: misuse(library.nn.utils.prune, library.nn.Linear(2, 2)))
