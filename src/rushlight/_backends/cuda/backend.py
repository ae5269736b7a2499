"""The CUDA back end, as `hardware.Backend` describes it."""

from rushlight._backends.cuda import driver, eager, exchange, transfers
from rushlight._backends.cuda.executable import GpuExecutable
from rushlight._core import hardware


class CudaBackend:
    exchange: hardware.Exchange = exchange
    allocate, empty_cache = staticmethod(driver.allocate), staticmethod(driver.empty_cache)
    to_host, assign = staticmethod(transfers.to_host), staticmethod(transfers.assign)
    kernel, writer = staticmethod(eager.EagerGpuKernel), staticmethod(eager.writer)
    executable = staticmethod(GpuExecutable)
    synchronize, is_idle = staticmethod(driver.synchronize), staticmethod(driver.is_idle)
    record_event = staticmethod(driver.record_event)
    elapsed_time = staticmethod(driver.elapsed_time)
