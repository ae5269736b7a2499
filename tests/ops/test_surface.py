"""What the package and a tensor show of themselves."""

import numpy as np
import torch

import rushlight
from rushlight._subclasses.interception import is_function as is_function_like


def test_public_names_are_pytorchs_and_documented():
    own = {"deferred", "explain", "install_alias"}
    assert [name for name in dir(rushlight) if not hasattr(torch, name) and name not in own] == []
    functions = [getattr(rushlight, name) for name in rushlight.__all__]
    assert [each for each in functions if is_function_like(each) and not each.__doc__] == []


def test_star_import_brings_operators_and_no_internals():
    names = {}
    exec("from rushlight import *", names)
    assert {"Tensor", "sin", "float32", "no_grad"} <= names.keys()
    assert not {"core", "operators", "annotations"} & names.keys()


def test_tensor_types_test_the_dtype():
    x = rushlight.DoubleTensor([1])
    assert isinstance(x, rushlight.DoubleTensor)
    assert not isinstance(x, rushlight.FloatTensor)
    assert x.type(rushlight.Tensor).dtype is rushlight.float32


def test_base_of_a_view():
    x = rushlight.ones(2, 2)
    assert x.t()[0]._base is x
    assert x._base is None


def test_numpy_function_gives_a_tensor():
    result = np.square(rushlight.tensor([2.0]))
    assert (type(result), result.tolist()) == (rushlight.Tensor, [4])


def test_every_listed_name_exists():
    assert [name for name in dir(rushlight) if not hasattr(rushlight, name)] == []
