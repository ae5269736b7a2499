"""Pieces, turns and combinations of tensors, coordinates, and the free forms of methods."""

from tests.samples.table import (
    NAN,
    Named,
    T,
    add,
    case,
    given,
    index,
    methods,
    not_operators,
    only,
)

CUBE, MATRIX = T(2, 3, 4), T(2, 3)

add("Tensor.H", case(MATRIX), dtypes=only("bool", "int", "float"))
add("atleast_3d", case(T(), T(3), MATRIX))
add("dstack", case([T(3), T(1, 3, 2)]))
add("hsplit", case(T(4), 2), case(CUBE, [1]))
add("vsplit", case(MATRIX, 2))
add("dsplit", case(CUBE, [1, 3]))
add("split_with_sizes unsafe_split_with_sizes", case(MATRIX, [1, 2], 1))
add("unsafe_split unsafe_chunk", case(MATRIX, 2, 1))
add("fliplr flipud diagflat", case(MATRIX))
add("rot90", case(MATRIX), case(CUBE, -1, (2, 0)), case(MATRIX, 2))
add("constant_pad_nd", case(MATRIX, (1, 2, -1, 1), 1), case(MATRIX, (-1, 0)))
add("block_diag", case(MATRIX, T(), T(2)))
add("cartesian_prod", case(T(2), T(3)))
add("combinations", case(T(4), 3), case(T(3), with_replacement=True))
add("fill", case(MATRIX, 1), case(MATRIX, T()))
add("Tensor.fill_diagonal_", case(T(2, 2, 2), 1), case(MATRIX, 1))

add("isin", case(given([[1, 2], [3, 1]]), given([3, 0, 1])), case(given([1, 2]), 2, invert=True))
add("isin", case(given([NAN, 1.0, 9.0]), given([1.0, NAN])), dtypes=only("float"))
add("argwhere", case(given([1, 0, 2])), reads_values="the shape of the result depends on values")
add("nonzero_static", case(given([[1, 0], [0, 2]]), size=3, fill_value=7))
add("unravel_index", case(index([7, -1, 2]), (2, 3, 2)), has_strides=False)
add("tril_indices triu_indices", case(4, 3, -1), case(2, 4, 1, dtype=Named("int32")))

add("scalar_tensor", case(2))
add("range", case(1, 4, 0.5))
add("empty_strided", case((2, 3), (1, 4)), has_values=False)
add("empty_permuted", case((2, 3, 4), (2, 0, 1)), has_values=False)
add("Tensor.new_empty_strided", case(T(2), (2, 3), (1, 4)), has_values=False)
add("Tensor.resize", case(MATRIX, 3, 2))
add("Tensor.resize_as", case(MATRIX, T(6)))

add("alias_copy t_copy", case(MATRIX))
add("diagonal_copy select_copy transpose_copy", case(CUBE, 1, 2))
add("squeeze_copy unsqueeze_copy", case(T(2, 1), 1))
add("expand_copy", case(T(3), (2, 3)))
add("view_copy", case(MATRIX, (3, 2)))
add("permute_copy", case(MATRIX, (1, 0)))
add("narrow_copy slice_copy unfold_copy", case(MATRIX, 1, 1, 2))
add("as_strided_copy", case(T(6), (2, 2), (1, 1)))
add("view_as_real_copy", case(T(2, dtype="complex128")))

not_operators("is_inference Tensor.is_inference")  # tests/autograd/test_grad_mode.py has them
add("is_signed typename " + methods("itemsize nbytes output_nr"), case(MATRIX))
add(methods("is_sparse_csr is_mkldnn is_nested is_quantized is_mps is_xla is_xpu"), case(T()))
add("is_same_size", case(MATRIX, T(3, 2)))
add("is_nonzero", case(T(1)), reads_values="the result is a Python value")

# Each of these only calls a method that has samples. See ops/test_in_place.py.
not_operators(
    """abs_ acos_ acosh_ addmv_ arccos_ arccosh_ arcsin_ arcsinh_ arctan_ arctanh_ as_strided_ asin_
    asinh_ atan_ atanh_ ceil_ clamp_ clamp_max_ clamp_min_ clip_ conj_physical_ cos_ cosh_ deg2rad_
    detach_ detach_copy erf_ erfc_ exp2_ exp_ expm1_ fill_ fix_ floor_ frac_ gcd_ i0_ index_put_
    lcm_ ldexp_ log10_ log1p_ log2_ log_ logit_ nan_to_num_ neg_ negative_ rad2deg_ reciprocal_
    relu_ resize_as_ round_ rsqrt_ sigmoid_ sin_ sinc_ sinh_ sqrt_ square_ tan_ tanh_ trunc_ xlogy_
    zero_"""
)
# PyTorch's own give no result with `out=`, or no second gradient, so these are tested there too.
not_operators("split_copy split_with_sizes_copy unbind_copy view_as_complex_copy")
# These handle storage, Python's functions and global state. See ops/test_resizing.py too.
not_operators(methods("resize_ resize_as_ apply_ record_stream") + " set_default_tensor_type")

# These take or give sparse tensors. See tests/sparse.
not_operators(
    methods(
        """ccol_indices coalesce col_indices crow_indices dense_dim indices is_coalesced row_indices
        sparse_dim sparse_mask to_dense to_sparse to_sparse_coo to_sparse_csc to_sparse_csr values
        _coalesced_ _indices _nnz _values"""
    )
)
