"""`SparseAdam` takes sparse gradients as PyTorch's does, and dense ones too."""

from tests.ops.oracle import LIBRARIES, assert_same


def train(library, sparse=True):
    library.manual_seed(0)
    table = library.nn.Embedding(6, 3, sparse=sparse)
    optimizer = library.optim.SparseAdam(table.parameters(), lr=0.1)
    for rows in ([0, 1, 1], [2], [1, 4], [0]):
        optimizer.zero_grad()
        table(library.tensor(rows)).sin().sum().backward()
        optimizer.step()
    return table.weight, optimizer.state[table.weight]["exp_avg_sq"]


def test_only_the_rows_of_a_batch_move():
    expected, actual = map(train, LIBRARIES)
    assert_same(actual, expected)


def test_rows_of_a_dense_gradient_count_unless_they_are_zero():
    assert_same(train(LIBRARIES[1], sparse=False), train(LIBRARIES[0]))
