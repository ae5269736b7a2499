"""Objects whose pickles hold internal names. The `first_release_whole` files hold `build()`.

Those files also name this module, `ignore` and `Doubling`, which must therefore keep their names.
"""

import warnings

import rushlight
from rushlight import distributions, nn, optim
from rushlight.nn.utils import parametrizations, prune


def ignore(*args):
    return None


def _linear():
    return nn.Linear(2, 2)


def _modules():
    pruned = prune.l1_unstructured(_linear(), "weight", 1)
    prune.ln_structured(pruned, "weight", 1, n=2, dim=0)
    in_place, hooked = _linear(), _linear()
    in_place.compile()
    hooked.register_load_state_dict_pre_hook(ignore)
    hooked.register_state_dict_post_hook(ignore)
    with warnings.catch_warnings(action="ignore"):
        weight_norm = nn.utils.weight_norm(_linear())
    return {
        "pruned": pruned,
        "spectral_norm": nn.utils.spectral_norm(_linear()),
        "weight_norm": weight_norm,
        "parametrized spectral_norm": parametrizations.spectral_norm(_linear()),
        "parametrized weight_norm": parametrizations.weight_norm(_linear()),
        "orthogonal": parametrizations.orthogonal(_linear()),
        "compiled": rushlight.compile(_linear(), recompile_limit=3),
        "compiled in place": in_place,
        "state hooks": hooked,
        "transformer": nn.TransformerEncoderLayer(2, 1, 2, dropout=0.0),
        "cell": nn.GRUCell(2, 2),
    }


class Doubling:
    def __call__(self, module, args, result):
        return 2 * result


def build():
    rushlight.manual_seed(0)
    x, modules, trained = rushlight.randn(3, 2), _modules(), _linear()
    with rushlight.no_grad():
        results = {name: module.eval()(x) for name, module in modules.items()}
    optimizer = optim.Adam(trained.parameters(), lr=0.5)
    scheduler = optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)
    trained(x).sum().backward()
    optimizer.step()
    scheduler.step()
    hooked = nn.Identity()
    return {
        "x": x,
        "modules": modules,
        "results": results,
        "lazy": nn.LazyLinear(4),
        "hook": (hooked, hooked.register_forward_hook(Doubling())),
        "training": (trained, optimizer, scheduler),
        "keys": _linear().load_state_dict({}, strict=False),
        "distribution": distributions.LogNormal(x, 1.0),
        "inverse": distributions.ExpTransform().inv,
        "constraint": distributions.constraints.positive,
        "generator": rushlight.Generator().manual_seed(1),
        "storage": rushlight.tensor([1, 2], dtype=rushlight.uint8).untyped_storage(),
        "constants": (rushlight.int8, rushlight.sparse_coo, rushlight.channels_last, x.shape),
        "functions": (rushlight.zeros, rushlight.ops.aten.add, rushlight.linalg.LinAlgError),
    }
