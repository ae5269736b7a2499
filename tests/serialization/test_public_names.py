"""New files name only public modules, so that they load however the internal ones move."""

import importlib
import inspect
import io
import itertools
import pickle
import pickletools
import pkgutil
import subprocess
import sys
import types
import typing
import warnings
import zipfile
from pathlib import Path

import pytest

import rushlight
from rushlight import distributions, nn, optim
from rushlight._subclasses.interception import Builtin
from rushlight.utils import data
from tests.serialization import whole_objects

REQUIRED_BY_THE_FORMAT = {"torch._utils", "torch._tensor"}


def written_by_save(value):
    file = io.BytesIO()
    rushlight.save(value, file)
    with zipfile.ZipFile(file) as archive:
        return archive.read(next(name for name in archive.namelist() if name.endswith("data.pkl")))


def written_by_pickle(value):
    return pickle.dumps(value, protocol=2)  # in which every global is one opcode


def internal_names(pickled):
    """Strings are looked at too, since a function may be told what to import."""
    found = set()
    for opcode, argument, _ in pickletools.genops(pickled):
        if opcode.name in ("GLOBAL", "BINUNICODE"):
            module = argument.replace(":", " ").partition(" ")[0]
            is_internal = module.startswith(("rushlight.", "torch.")) and "._" in module
            if is_internal and module not in REQUIRED_BY_THE_FORMAT:
                found.add(argument)
    return found


def public_modules(package=rushlight):
    yield package
    for found in pkgutil.iter_modules(vars(package).get("__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def functions_and_classes():
    listed = (Path(__file__).parents[1] / "api.txt").read_text().splitlines()[1:]
    values = [getattr(rushlight, name[6:]) for name in listed if name.count(".") == 1]
    for module in public_modules():
        names = dir(module) if module in (rushlight, nn.functional) else vars(module).get("__all__")
        values += [getattr(module, name) for name in names or () if not name.startswith("_")]
    values += vars(rushlight.Tensor).values()
    return [
        value
        for value in values
        if isinstance(value, (type, types.FunctionType, Builtin))
        and value.__module__.startswith("rush")
    ]


def one_of_each(namespace, base, arguments, *first):
    """An instance of each class, from the first arguments that it accepts."""
    for cls in vars(namespace).values():
        if not (inspect.isclass(cls) and issubclass(cls, base)) or cls is base:
            continue
        for args in arguments.get(cls.__name__) or arguments[None]:
            try:
                yield cls(*(make() for make in first), *args)
                break
            except (TypeError, ValueError):
                continue
        else:
            pytest.fail(f"{cls.__name__} needs arguments of its own")


def modules():
    encoder, decoder = nn.TransformerEncoderLayer(2, 1, 2), nn.TransformerDecoderLayer(2, 1, 2)
    arguments = {
        None: [(2,) * count for count in range(5)],
        "AdaptiveLogSoftmaxWithLoss": [(8, 4, [2])],
        "DataParallel": [(nn.Identity(),)],
        "RNNBase": [("GRU", 2, 2)],
        "Transformer": [(2, 1, 1, 1, 2)],
        "TransformerDecoder": [(decoder, 1)],
        "TransformerEncoder": [(encoder, 1)],
        "Unflatten": [(0, (1, 2))],
    }
    return list(one_of_each(nn, nn.Module, arguments))


def optimizers_and_schedulers():
    def parameters():
        weight = nn.Parameter(rushlight.ones(2, 2))
        weight.grad = rushlight.ones(2, 2)
        return [weight]

    optimizers = list(one_of_each(optim, optim.Optimizer, {None: [()]}, parameters))
    for optimizer in optimizers:
        optimizer.step(lambda: rushlight.ones(()))
    sgd = optim.SGD(parameters(), momentum=0.5)
    schedulers = optim.lr_scheduler
    step = schedulers.StepLR(sgd, 1)
    arguments = {
        None: [(), (1,), (1, 2)],
        "LambdaLR": [(abs,)],
        "MultiplicativeLR": [(abs,)],
        "MultiStepLR": [([1],)],
        "OneCycleLR": [(1, 9)],
        "SequentialLR": [([step], [])],
    }
    plain = types.SimpleNamespace(**vars(schedulers) | {"ChainedScheduler": None})
    each = one_of_each(plain, schedulers.LRScheduler, arguments, lambda: sgd)
    averaged = optim.swa_utils.AveragedModel(nn.Linear(1, 1))
    chained = schedulers.ChainedScheduler([step])
    return [*optimizers, *each, chained, averaged, optim.swa_utils.SWALR(sgd, 0.1)]


def distributions_and_transforms():
    half, one, eye = rushlight.full((2,), 0.5), rushlight.ones(2), rushlight.eye(2)
    normal, exp = distributions.Normal(half, one), distributions.ExpTransform()
    arguments = {
        None: [(), (half,), (half, one), (one, half), (half, one, half)],
        "CatTransform": [([exp],)],
        "ComposeTransform": [([exp],)],
        "CumulativeDistributionTransform": [(normal,)],
        "Independent": [(normal, 1)],
        "IndependentTransform": [(exp, 1)],
        "LKJCholesky": [(2,)],
        "LowRankMultivariateNormal": [(half, eye, one)],
        "MixtureSameFamily": [(distributions.Categorical(half), normal)],
        "Multinomial": [(1, half)],
        "MultivariateNormal": [(half, eye)],
        "ReshapeTransform": [((2,), (1, 2))],
        "StackTransform": [([exp],)],
        "TransformedDistribution": [(normal, [exp])],
        "Wishart": [(3, eye)],
    }
    transforms = list(one_of_each(distributions, distributions.Transform, arguments))
    constraints = [vars(distributions.constraints)[n] for n in distributions.constraints.__all__]
    return [
        *one_of_each(distributions, distributions.Distribution, arguments),
        *transforms,
        *(transform.inv for transform in transforms),
        *constraints,
    ]


class Wrapper(rushlight.Tensor):
    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return NotImplemented


def values():
    x = rushlight.eye(2)
    constants = (rushlight.dtype, rushlight.layout, rushlight.memory_format)
    return [
        *(value for value in vars(rushlight).values() if isinstance(value, constants)),
        *(x, x.shape, x.device, x.to("meta"), (1j * x).conj(), nn.Parameter(x), nn.Buffer(x)),
        *(
            x.storage(),
            x.clone().untyped_storage(),
            rushlight.Tensor._make_wrapper_subclass(Wrapper, (2,)),
        ),
        *(x.max(0), x.sort(), x.frexp(), rushlight.linalg.qr(x), rushlight.linalg.lstsq(x, x)),
        rushlight.Generator(),
        rushlight.finfo(x.dtype),
        rushlight.ops.aten.add.Tensor,
        rushlight.amp.GradScaler("cpu"),
        nn.utils.rnn.pack_sequence([x]),
        data.DataLoader(data.TensorDataset(x), shuffle=True),
        whole_objects.build(),
    ]


@pytest.mark.parametrize("write", [written_by_save, written_by_pickle])
@pytest.mark.parametrize(
    "make",
    [
        functions_and_classes,
        modules,
        optimizers_and_schedulers,
        distributions_and_transforms,
        values,
    ],
)
def test_files_name_no_internal_module(make, write):
    with warnings.catch_warnings(action="ignore"):  # of deprecated classes
        objects = make()
    assert len(objects) > 20
    assert set(itertools.chain(*(internal_names(write(each)) for each in objects))) == set()


def test_functions_and_classes_load_as_themselves(saved):
    objects = functions_and_classes()
    assert pickle.loads(pickle.dumps(objects)) == objects
    assert rushlight.load(saved(objects), weights_only=False) == objects


def test_annotations_can_be_evaluated_under_the_public_module():
    assert int | None in typing.get_type_hints(rushlight.device).values()
    assert typing.get_type_hints(rushlight.return_types.frexp).keys() == {"mantissa", "exponent"}


@pytest.mark.parametrize("package", ["rushlight", "torch"])
def test_names_are_public_before_their_modules_are_loaded(package):
    program = f"""
import pickle, sys, {package} as library
try:
    library.zeros(2, 2).inverse()
except RuntimeError as error:
    handle = library.nn.Identity().register_forward_hook(print)
    function = library.nn.functional.has_torch_function
    objects = error, handle, function, library.ones(1), library.compile
sys.stdout.buffer.write(pickle.dumps(objects, protocol=2))
"""
    alias = "import rushlight; rushlight.install_alias()" * (package == "torch")
    pickled = subprocess.check_output([sys.executable, "-c", alias + program])
    assert internal_names(pickled) == set()
    assert type(pickle.loads(pickled)[0]) is rushlight.linalg.LinAlgError
