"""Settings for what a module does with its parameters when it converts or loads them."""

from rushlight.nn.modules._swapping import on_conversion

__all__ = [
    "get_overwrite_module_params_on_conversion",
    "get_swap_module_params_on_conversion",
    "set_overwrite_module_params_on_conversion",
    "set_swap_module_params_on_conversion",
]


def set_overwrite_module_params_on_conversion(value: bool) -> None:
    """Have `to` and its kin make new parameters, and leave the old ones as they were."""
    on_conversion.overwrites = bool(value)


def get_overwrite_module_params_on_conversion() -> bool:
    """Whether conversions make new parameters."""
    return on_conversion.overwrites


def set_swap_module_params_on_conversion(value: bool) -> None:
    """Have `to` and `load_state_dict(assign=True)` use `utils.swap_tensors` on parameters.

    They then stay the same objects even where their class changes. It outranks the other setting.
    """
    on_conversion.swaps = bool(value)


def get_swap_module_params_on_conversion() -> bool:
    """Whether conversions swap the contents of parameters."""
    return on_conversion.swaps
