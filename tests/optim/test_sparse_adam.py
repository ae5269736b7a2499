"""An embedding with `sparse=True` has dense gradients, and trains as PyTorch's sparse one does."""

from tests.ops.oracle import LIBRARIES, assert_same


def train(library):
    library.manual_seed(0)
    table = library.nn.Embedding(6, 3, sparse=True)
    optimizer = library.optim.SparseAdam(table.parameters(), lr=0.1)
    for rows in ([0, 1, 1], [2], [1, 4], [0]):
        optimizer.zero_grad()
        table(library.tensor(rows)).sin().sum().backward()
        optimizer.step()
    return table.weight, optimizer.state[table.weight]["exp_avg_sq"]


def test_only_the_rows_of_a_batch_move():
    expected, actual = map(train, LIBRARIES)
    assert_same(actual, expected)
