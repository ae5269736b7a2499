import importlib
import pkgutil
from pathlib import Path

import rushlight as rl
import rushlight.library
from rushlight import _primitives as primitives
from rushlight._core.primitive import PRIMITIVES
from rushlight._primitives.linalg import determinants
from rushlight.autograd import _loops
from rushlight.testing import assert_close

# The primitives that visit the host, by a word that stands for them in the docs.
VISITORS = {
    "`eig`": "linalg_eig_packed",
    "`pinv`": "linalg_pinv",
    "`lu`": "linalg_lu_packed linalg_row_order",
    "`ldl`": "linalg_ldl_packed linalg_ldl_layout_packed",
    "`geqrf`": "geqrf_packed",
    "`matrix_exp`": "linalg_matrix_exp",
    "`info`": "linalg_lu_info linalg_cholesky_info",
    "gradient of `det`": "linalg_cofactors",
    "phase": "check_phase",
    "`cummax`": "argcumextreme",
    "`logcumsumexp`": "logcumsumexp",
    "`mode`": "argmode",
    "`scatter_reduce`": "scatter_extreme",
    "`polygamma`": "digamma_derivative",
    "`bessel`": "bessel_j bessel_y modified_bessel_i modified_bessel_k spherical_bessel_j "
    "scaled_modified_bessel_i scaled_modified_bessel_k",
    "`airy`": "special_airy_ai airy_ai_slope",
    "`polynomials`": "gegenbauer_polynomial special_chebyshev_polynomial_t laguerre_polynomial "
    "special_hermite_polynomial_h special_hermite_polynomial_he",
    "`ldexp`": "times_power_of_two",
    "`frexp`": "binary_exponent",
    "`rrelu`": "preview_uniform skip_uniform",
    "collectives": "communicate sum_over_ranks",
    "custom operator": "custom_call",
}


def test_the_docs_list_every_primitive_that_visits_the_host():
    from rushlight._backends.cuda import decompositions, library, lowering

    for module in pkgutil.walk_packages(primitives.__path__, f"{primitives.__name__}."):
        importlib.import_module(module.name)
    tables = lowering._RULES, lowering._FLOATING_FORMULAS, library.FUNCTIONS
    on_gpu = set().union(*tables, decompositions.DECOMPOSITIONS, [primitives.copies.constant])
    on_gpu |= {_loops.scan, _loops.blockwise}  # whose callers keep them for the CPU
    on_gpu |= {PRIMITIVES["prod_slope"], PRIMITIVES["cumprod_slope"]}  # likewise
    visitors = {
        name
        for name, each in PRIMITIVES.items()
        if not (
            each in on_gpu
            or each.is_view
            or (each.decompose and each is not determinants.cofactors)
            or (
                each.lower and each is not PRIMITIVES["argcumextreme"]
            )  # which needs the CPU's scan
            or getattr(each, "formula", None)
        )
    }
    assert visitors == set(" ".join(VISITORS.values()).split())
    listed = (
        Path(__file__).parents[3].joinpath("docs/gpu.md").read_text().split("visit the host")[1]
    )
    assert [word for word in VISITORS if word not in listed] == []


def test_an_eager_training_step_brings_nothing_to_the_host(emulation):
    net = rl.nn.Sequential(rl.nn.Conv1d(2, 4, 3), rl.nn.LayerNorm(6), rl.nn.GELU(), rl.nn.Dropout())
    optimizer, x = rl.optim.AdamW(net.cuda().parameters()), rl.randn(3, 2, 8, device="cuda")
    before = emulation.device.counts["downloads"]
    net(x).softmax(1).square().mean().backward()
    optimizer.step()
    assert emulation.device.counts["downloads"] == before


def test_an_eager_call_is_one_launch_with_its_numbers_in_the_parameter(emulation):
    x, counts = rl.ones(3, device="cuda"), emulation.device.counts
    function = lambda factor: rl.add(x, rl.tensor(factor), alpha=factor)
    function(1.5)
    before = counts.copy()
    result = x * 2.5
    assert (counts - before).keys() <= {"kernels", "allocations", "builds", "modules"}
    assert (result + function(3.0)).tolist() == [12.5] * 3


def test_a_pointwise_write_is_in_place_unless_its_operands_overlap(emulation):
    x, counts = rl.arange(900.0, device="cuda"), emulation.device.counts
    before = counts.copy()
    x.mul_(x)
    assert (counts - before)["kernels"] == 1 and "copies" not in counts - before
    x.view(30, 30).sub_(x[::30])
    square = rl.arange(900.0).square()
    assert rl.equal(x.cpu().view(30, 30), square.view(30, 30) - square[::30])


def test_a_complex_number_in_the_parameter_is_aligned():
    """These calls have odd and even numbers of words before it."""
    x = rl.randn(4, 6, dtype=rl.complex128)
    for function in (lambda x: x * (1 + 2j), lambda x: rl.add(x, x.flip(0), alpha=2j)):
        assert_close(function(x.cuda()[::2, 1:]).cpu(), function(x[::2, 1:]))
        assert_close(function(x.cuda()).cpu(), function(x))
