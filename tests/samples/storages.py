"""Names that handle a tensor's memory, and compute nothing."""

from tests.samples.table import dunders, methods, not_operators

not_operators("asarray from_dlpack frombuffer is_storage")
not_operators(methods("is_pinned is_set_to is_shared pin_memory set_ share_memory_"))
not_operators(methods("storage untyped_storage"))
not_operators(dunders("cuda_array_interface dlpack dlpack_device"))
