"""Loads the CUDA driver as any program would, and prints each answer as soon as it has it.

A line is `key<TAB>value...`, so whatever was learned before a hang or a crash still counts.
"""

import ctypes
import os
import sys

LIBCUDA = {"win32": "nvcuda.dll", "darwin": "/usr/local/cuda/lib/libcuda.dylib"}.get(sys.platform, "libcuda.so.1")
LIBNVML = "nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1"
CAPABILITY = (75, 76)  # its major and minor number, as CUdevice_attribute
ATTRIBUTES = (*CAPABILITY, *range(1, 11), 12, 16, 18, 20, 37, 38, 39, 81, 82, 97)


def say(*fields: object) -> None:
    os.write(1, os.fsencode("\t".join(map(str, fields)) + "\n"))


def number(call: "ctypes._NamedFuncPointer", *arguments: int) -> int:
    result = ctypes.c_int()
    call(ctypes.byref(result), *arguments)
    return result.value


def text(call: "ctypes._NamedFuncPointer", device: int) -> str:
    buffer = ctypes.create_string_buffer(256)
    call(buffer, len(buffer), device)
    return buffer.value.decode(errors="replace")


def ask_cuda() -> bool:
    """Returns whether CUDA starts."""
    try:
        cuda = ctypes.CDLL(LIBCUDA)
    except OSError as error:
        say("unloadable", error)
        return False
    say("loaded")
    if sys.platform == "linux":
        place = (ctypes.c_char_p * 4)()
        ctypes.CDLL("libdl.so.2").dladdr(cuda.cuInit, place)
        say("library", os.fsdecode(place[0] or b""))
    say("level", number(cuda.cuDriverGetVersion))
    code = cuda.cuInit(0)
    say("code", code)
    if code:
        return False
    for index in range(number(cuda.cuDeviceGetCount)):
        device, memory = number(cuda.cuDeviceGet, index), ctypes.c_size_t()
        cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
        values = [f"{key}={number(cuda.cuDeviceGetAttribute, key, device)}" for key in ATTRIBUTES]
        say("gpu", text(cuda.cuDeviceGetName, device), text(cuda.cuDeviceGetPCIBusId, device), memory.value, *values)
    return True


def ask_nvml() -> None:
    """The management library still lists GPUs that CUDA cannot use."""
    try:
        nvml = ctypes.CDLL(LIBNVML)
    except OSError:
        return
    code = nvml.nvmlInit_v2()
    say("nvml", code)
    if code:
        return
    for index in range(number(nvml.nvmlDeviceGetCount_v2)):
        handle, name = ctypes.c_void_p(), ctypes.create_string_buffer(96)
        major, minor, mig, pending = (ctypes.c_int() for _ in range(4))
        if code := nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)):
            say("nvml", code)
            continue
        nvml.nvmlDeviceGetName(handle, name, len(name))
        nvml.nvmlDeviceGetCudaComputeCapability(handle, ctypes.byref(major), ctypes.byref(minor))
        say("listed", name.value.decode(errors="replace"), "", 0, f"75={major.value}", f"76={minor.value}")
        if hasattr(nvml, "nvmlDeviceGetMigMode"):
            nvml.nvmlDeviceGetMigMode(handle, ctypes.byref(mig), ctypes.byref(pending))
            say("mig", mig.value)


def main() -> None:
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # or the driver makes ~/.nv
    if not ask_cuda():
        ask_nvml()
    say("done")
    os.closerange(1, 3)  # the driver takes longer to shut down than to start, and nobody need wait for that
    os._exit(0)


if __name__ == "__main__":
    main()
