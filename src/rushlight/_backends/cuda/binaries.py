"""Builds CUDA source with NVRTC, and keeps the result on disk beside the CPU's code.

CuPy's `RawModule` would do both, but it always adds `-ftz=true`, which flushes denormal float32.
"""

from __future__ import annotations

from cupy.cuda import nvrtc

from rushlight._backends.native import cache

OPTIONS = (
    "--std=c++17",
    "--fmad=false",  # without contraction `a * b - a * b` stays 0, as it is in eager
    "--ftz=false",
    "--device-as-default-execution-space",
)


def target_for(capability: int) -> str:
    """Machine code if NVRTC knows the GPU, and else the newest PTX that its driver can finish."""
    known = nvrtc.getSupportedArchs()
    if capability in known:
        return f"sm_{capability}"
    if capability < min(known):
        raise RuntimeError(
            f"the installed NVRTC needs a GPU of compute capability {min(known) / 10} or more, "
            f"not {capability / 10}. CUDA 13 dropped the V100 and older GPUs: in place of CuPy for "
            f'it, install that for an older CUDA, with pip install "rushlight[cuda12]"'
        )
    return f"compute_{max(each for each in known if each < capability)}"


def compiled(source: str, target: str) -> bytes:
    program = nvrtc.createProgram(source, "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, (*OPTIONS, f"-arch={target}"))
        return bytes((nvrtc.getCUBIN if target.startswith("sm_") else nvrtc.getPTX)(program))
    except nvrtc.NVRTCError as error:
        log = nvrtc.getProgramLog(program)
        raise RuntimeError(f"NVRTC cannot build a kernel ({error}):\n{log}") from None
    finally:
        nvrtc.destroyProgram(program)


def binary(source: str, capability: int) -> bytes:
    """What a GPU of this compute capability can load, from the cache if it is there."""
    target = target_for(capability)
    key = nvrtc.getVersion(), OPTIONS, target, source
    return cache.cached(key, lambda: compiled(source, target), bytes)
