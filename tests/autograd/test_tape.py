"""Each story runs on both libraries, which must yield the same values or raise the same type."""

import pytest

import rushlight
from rushlight.autograd import _paths as paths
from rushlight.autograd import _tangents as tangents
from rushlight.autograd import _tape as tape

STORIES = []


def story(function):
    STORIES.append(function)
    return function


def leaf(lib):
    return lib.arange(1.0, 7).view(2, 3).clone().requires_grad_()


def slope(lib, output, x):
    """The gradient of a sum that weights each element differently."""
    weights = lib.arange(1.0, output.numel() + 1).view(output.shape)
    return lib.autograd.grad((output * weights).sum(), x, retain_graph=True, allow_unused=True)[0]


# data, detach and flags


@story
def data_shares_memory_but_not_history_or_version(lib):
    x = leaf(lib)
    x.data[0].zero_()
    yield x, x._version, x.data.requires_grad
    x.detach()[1].zero_()
    yield x, x._version


@story
def new_data_may_change_shape_and_dtype(lib):
    x = leaf(lib)
    slope(lib, x, x)
    x.data = lib.ones(4, dtype=lib.float64)
    (x * x).sum().backward()
    yield x.grad, str(x.grad.dtype), x.is_leaf
    x.data = lib.ones(4, dtype=lib.int64)


@story
def new_data_is_seen_by_a_graph_that_saved_the_tensor(lib):
    x = leaf(lib)
    loss = (x * x).sum()
    x.data = x.data * 10
    yield loss.backward(), x.grad


@story
def graph_from_before_a_change_of_dtype(lib):
    x = leaf(lib)
    old = (x * 2).sum()
    x.data = x.data.double()
    (x * 3).sum().backward()
    yield x.grad, str(x.grad.dtype), old.requires_grad


@story
def new_data_leaves_old_views_behind(lib):
    x = leaf(lib)
    y = x * 1
    row = y[0]
    y.data = lib.zeros(2, 3)
    yield row, slope(lib, row, x)


@story
def new_data_keeps_the_history_of_a_non_leaf(lib):
    x = leaf(lib)
    y, row = x * 2, (x * 3)[1]
    y.data, row.data = lib.zeros(2, 3), lib.zeros(3)
    yield slope(lib, y, x), slope(lib, row, x)


@story
def detach_in_place(lib):
    x = leaf(lib)
    y = x * 2
    z = y * 3
    y.detach_()
    yield y.requires_grad, y.is_leaf, slope(lib, z, x)
    yield (x * 2)[0].detach_()


@story
def frozen_leaf_gets_nothing_from_an_old_graph(lib):
    x = leaf(lib)
    loss = (x * 2).sum()
    x.requires_grad_(False)
    yield loss.backward(retain_graph=True), x.grad
    x.requires_grad_()
    yield loss.backward(), x.grad


@story
def only_a_floating_leaf_can_change_its_flag(lib):
    yield (leaf(lib) * 2).requires_grad_().requires_grad
    yield (leaf(lib) * 2).requires_grad_(False)


@story
def view_made_into_a_leaf(lib):
    base = lib.ones(2, 3)
    row = base[0].requires_grad_()
    yield row.is_leaf, base.requires_grad, slope(lib, row * row, row)
    yield row.add_(1)


@story
def base_of_a_leaf_view_may_be_updated_without_gradients(lib):
    base = lib.ones(2, 3)
    row = base[0].requires_grad_()
    base.add_(1)
    yield row, slope(lib, row * row, row)


@story
def view_made_before_its_base_required_grad(lib):
    base = lib.ones(2, 3)
    row = base[0]
    base.requires_grad_()
    yield row.grad_fn, slope(lib, row * base[1], base)


@story
def view_of_a_leaf_follows_an_optimizer_step(lib):
    x = leaf(lib)
    transposed = x.t()
    with lib.no_grad():
        x.mul_(2)
    yield slope(lib, transposed * transposed, x)


@story
def variable_is_a_detached_tensor(lib):
    y = leaf(lib) * 2
    wrapped = lib.autograd.Variable(y, requires_grad=True)
    yield wrapped.is_leaf, wrapped.requires_grad, lib.autograd.Variable(y).requires_grad
    yield wrapped.data_ptr() == y.data_ptr(), type(wrapped) is lib.Tensor
    yield isinstance(y, lib.autograd.Variable), isinstance(1.0, lib.autograd.Variable)
    yield lib.autograd.Variable([1.0])


# Metadata changed in place


@story
def metadata_of_a_leaf_changes_only_without_gradients(lib):
    x = leaf(lib)
    with lib.no_grad():
        x.t_()
    yield x.shape, slope(lib, x * x, x)
    yield x.t_()


@story
def base_is_transposed_after_a_view_was_made(lib):
    x = leaf(lib)
    y = x * 2
    row = y[1]
    y.t_()
    row.mul_(x[0])
    yield y, slope(lib, y * 1, x)


@story
def old_view_sees_a_write_to_its_transposed_base(lib):
    x = leaf(lib)
    y = x * 2
    column = y[:, 1]
    y.t_().unsqueeze_(1)[1].mul_(x[:, 0])
    yield column, slope(lib, column, x)


@story
def view_is_rearranged_and_then_written(lib):
    x = leaf(lib)
    y = x * 2
    part = y[:, 1:]
    part.t_().unsqueeze_(0)
    part[0, 1].mul_(5)
    yield y.shape, part.shape, slope(lib, y, x), slope(lib, part, x)


@story
def view_is_rearranged_without_gradients(lib):
    x = leaf(lib)
    y = x * 2
    part = y[:, 1:]
    with lib.no_grad():
        part.t_()
    yield part, slope(lib, part, x)


@story
def rearranging_a_saved_tensor_is_caught(lib):
    y = leaf(lib) * 1
    loss = (y * y).sum()
    y.t_()
    yield loss.backward()


@story
def rearranging_a_view_of_a_leaf_is_refused(lib):
    yield leaf(lib)[:1].squeeze_(0)


@story
def rearranging_a_detached_tensor_leaves_the_original(lib):
    x = leaf(lib)
    yield x.detach().t_().shape, x.data.unsqueeze_(0).shape, x.shape


def test_retained_gradient_follows_a_transpose():
    y = leaf(rushlight) * 1
    y.retain_grad()
    y.t_()
    (y * y).sum().backward()
    assert y.grad.tolist() == (2 * y).tolist()  # PyTorch leaves it in the old shape


# Views made with gradients off


def view_without_gradients(lib, base):
    with lib.no_grad():
        return base[0]


@story
def no_grad_view_carries_no_gradient(lib):
    x = leaf(lib)
    row = view_without_gradients(lib, x * 2)
    yield row.grad_fn, slope(lib, row * x[1], x)


@story
def no_grad_view_is_not_written_with_gradients_on(lib):
    yield view_without_gradients(lib, leaf(lib) * 2).mul_(2)


@story
def no_grad_view_of_a_buffer_takes_only_constants(lib):
    row = view_without_gradients(lib, lib.ones(2, 3))
    yield row.mul_(2)
    yield row.mul_(leaf(lib)[0])


@story
def view_of_a_no_grad_view_is_restricted_too(lib):
    yield view_without_gradients(lib, leaf(lib) * 2)[1:].zero_()


@story
def no_grad_view_is_written_with_gradients_off(lib):
    x = leaf(lib)
    y = x * 2
    with lib.no_grad():
        y[0].zero_()
    yield y, slope(lib, y * y, x)


# Writes


@story
def retained_gradient_of_a_view_follows_a_write_to_its_base(lib):
    y = leaf(lib) * 1
    row = y[0]
    row.retain_grad()
    y.mul_(2)
    (row * 3).sum().backward()
    yield row.grad


@story
def retained_gradient_of_a_base_follows_a_write_to_its_view(lib):
    y = leaf(lib) * 1
    y.retain_grad()
    y[0].mul_(2)
    (y * 3).sum().backward()
    yield y.grad


@story
def retain_grad_is_filled_by_grad_too(lib):
    x = leaf(lib)
    y = x * 2
    y.retain_grad()
    yield slope(lib, y, x), y.grad


@story
def overwritten_elements_send_back_zeros(lib):
    x = leaf(lib)
    yield slope(lib, (x * 2).zero_(), x)
    yield slope(lib, (x * 2).copy_(lib.ones(3)), x)
    yield slope(lib, (x * 2).uniform_(), x)
    yield slope(lib, (x * 2).floor_(), x)


@story
def comparison_in_place_cuts_the_gradient(lib):
    x = leaf(lib)
    y = x * 2
    y[0].gt_(3)
    yield y, slope(lib, y, x)
    yield slope(lib, (x * 2).le_(x + 2) * x, x)


@story
def write_casts_the_gradient(lib):
    x = leaf(lib)
    yield slope(lib, lib.zeros(2, 3, dtype=lib.float16).add_(x.double()), x)
    yield lib.zeros(2, 3, dtype=lib.int64).copy_(x).requires_grad


@story
def write_through_real_and_imaginary_parts(lib):
    x = leaf(lib)
    z = x * (1 + 2j)
    z.imag[0].mul_(x[1])
    z.real[:, 0] = 0
    yield slope(lib, (z * z).real, x)


@story
def write_through_one_row_of_an_expanded_view(lib):
    x = leaf(lib)
    y = x[0] * 2
    y.expand(4, 3)[2].mul_(x[1])
    yield y, slope(lib, y, x)


def test_filling_an_expanded_view_counts_each_element_once():
    x = leaf(rushlight)
    y = x * 2
    y[0].expand(4, 3).fill_(x[1, 0])
    assert slope(rushlight, y, x).tolist() == [[0, 0, 0], [8 + 1 + 2 + 3, 10, 12]]


@story
def write_through_a_view_of_a_base_with_gaps(lib):
    x = leaf(lib)
    base = lib.zeros(3, 8)[1:, 1:7:2].detach()
    base.t()[1:].copy_(x[:, :2] ** 2)
    yield base, slope(lib, base, x)


@story
def write_through_as_strided(lib):
    x = leaf(lib)
    y = x * 2
    y[1].as_strided((2,), (2,), 3).mul_(x[0, :2])
    yield y, slope(lib, y, x)


@story
def out_is_refused_when_it_would_lose_a_gradient(lib):
    x = leaf(lib)
    with lib.no_grad():
        yield lib.mul(x, 2, out=lib.empty(2, 3))
    yield lib.mul(x, 2, out=lib.empty(2, 3))


@pytest.mark.parametrize("story", STORIES)
def test_story(story, same_as_pytorch):
    same_as_pytorch(story)


def test_grad_dtype(same_as_pytorch):
    def story(lib):
        weight = lib.ones(2, dtype=lib.bfloat16, requires_grad=True)
        loss = lambda: (weight * lib.tensor([1.001, 1.0])).sum() + (weight * 256).sum()
        if_any = lambda: (weight * lib.ones(2, dtype=lib.float64)).sum()
        for name in ("float32", "float64", None):
            weight.grad = None
            yield str(weight.grad_dtype).rpartition(".")[2]
            weight.grad_dtype = name and getattr(lib, name)
            loss = loss if name else if_any
            for _ in range(3):
                loss().backward()
            yield weight.grad, weight.grad.element_size(), lib.autograd.grad(loss(), weight)
        weight.grad = lib.ones(2, dtype=lib.float64)
        weight.grad_dtype = lib.float32

    same_as_pytorch(story)


def test_hooks_hear_of_a_gradient_of_none(same_as_pytorch):
    def story(lib):
        class Withholds(lib.autograd.Function):
            forward = staticmethod(lambda ctx, x: x.clone())
            backward = staticmethod(lambda ctx, gradient: None)

        seen, weight = [], lib.ones(1, requires_grad=True)
        (hidden := weight * 2).register_hook(seen.append)
        hidden.retain_grad()
        weight.register_hook(seen.append)
        weight.register_post_accumulate_grad_hook(lambda tensor: seen.append([tensor.grad]))
        Withholds.apply(hidden).backward()
        yield seen, hidden.grad
        weight.register_hook(lambda gradient: lib.ones(1))
        Withholds.apply(weight).backward()

    same_as_pytorch(story)


def test_writes_along_a_chain_of_views(same_as_pytorch, monkeypatch):
    def story(lib):
        def function(start):
            whole = view = start * 1
            for step in range(150):
                view = view[1:] if step % 3 else view.t().unsqueeze(0)[0].t()
                view.mul_(2 if step % 2 else 0.5)
            return whole

        start = lib.arange(240.0).view(120, 2).requires_grad_()
        yield lib.autograd.grad(function(start), start, start)
        yield lib.func.jvp(function, (start.detach(),), (start.detach(),))

    lengths, call = [], paths.follow
    for module in (tape, tangents):
        monkeypatch.setattr(module, "follow", lambda p, x: lengths.append(len(p)) or call(p, x))
    same_as_pytorch(story)
    assert max(lengths) <= paths.MAX_STEPS


@pytest.mark.parametrize("is_custom", [False, True])
def test_an_operand_that_is_detached_in_place_keeps_its_second_derivative(is_custom):
    class Sine(rushlight.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        backward = staticmethod(lambda ctx, gradient: gradient * ctx.saved_tensors[0].cos())

    x = rushlight.ones((), requires_grad=True)
    y = (Sine.apply if is_custom else rushlight.sin)(hidden := x * 1)
    hidden.detach_().requires_grad_()
    (slope,) = rushlight.autograd.grad(y, x, create_graph=True)
    assert rushlight.autograd.grad(slope, x)[0] == -x.sin()


def test_a_flat_derivative_is_ordinary_zeros_for_hooks_and_fields(same_as_pytorch):
    def story(lib):
        x, bias = lib.ones(3, requires_grad=True), lib.ones(3, requires_grad=True)
        hidden = (x + bias).clamp(-9, 9)
        (slope,) = lib.autograd.grad((hidden.relu() * x).sum(), hidden, create_graph=True)
        hidden.register_hook(lambda gradient: gradient.add_(2))
        slope.square().sum().backward(retain_graph=True)
        yield x.grad, bias.grad
        yield lib.autograd.grad(
            lib.autograd.grad(bias.relu().sum(), bias, None, True, True)[0][0], bias
        )

    same_as_pytorch(story)


def test_an_empty_batch_takes_any_index_in_brackets(same_as_pytorch):
    def story(lib):
        x, index = lib.ones(0, 2, requires_grad=True), lib.tensor([5])
        yield x[:, index].shape, lib.autograd.grad(x[:, index].sum(), x)[0].shape

    same_as_pytorch(story)
