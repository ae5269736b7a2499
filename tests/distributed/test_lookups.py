def test_sparse_gradients_are_averaged_and_stay_sparse(run):
    run("--nproc", 2, "lookups.py").succeeded()
