"""Has one framework compute on each GPU, through cuBLAS and cuDNN where it uses them, and checks the result.

This runs in the user's interpreter, which may be older than cudadoctor's own.
"""

import sys
from importlib import import_module

# ONNX for y = MatMul(x, x), where x is a 2 by 2 matrix of floats
MODEL = bytes.fromhex(
    "08073a400a110a01780a017812017922064d61744d756c1201675a130a0178120e0a0c080112080a"
    "0208020a02080262130a0179120e0a0c080112080a0208020a0208024202100d"
)
MATRIX, SQUARE = [[1.0, 2.0], [3.0, 4.0]], [[7.0, 10.0], [15.0, 22.0]]


def torch() -> "list[object]":
    torch = import_module("torch")
    torch.cuda.init()
    results = []
    for index in range(torch.cuda.device_count()):
        x = torch.tensor(MATRIX, device=index)
        one = torch.ones(1, 1, 1, 1, device=index)
        results.append(torch.nn.functional.conv2d((x @ x)[None, None], one)[0, 0].tolist())
    return results


def jax() -> "list[object]":
    jax = import_module("jax")
    results = []
    for device in jax.devices("gpu"):
        x = jax.device_put(jax.numpy.array(MATRIX), device)
        results.append(jax.lax.conv((x @ x)[None, None], x[None, None, :1, :1], (1, 1), "VALID")[0, 0].tolist())
    return results


def tensorflow() -> "list[object]":
    tf = import_module("tensorflow")
    tf.config.set_soft_device_placement(False)
    results = []
    for device in tf.config.list_logical_devices("GPU"):
        with tf.device(device.name):
            x = tf.constant(MATRIX)
            y = tf.nn.conv2d(tf.reshape(tf.abs(x @ x), (1, 2, 2, 1)), tf.ones((1, 1, 1, 1)), 1, "VALID")
            results.append(y.numpy()[0, :, :, 0].tolist())
    return results


def cupy() -> "list[object]":
    cupy = import_module("cupy")
    results = []
    for index in range(cupy.cuda.runtime.getDeviceCount()):
        with cupy.cuda.Device(index):
            x = cupy.array(MATRIX, dtype="float32")
            results.append(abs(x @ x).tolist())  # abs is a kernel that it compiles
    return results


def onnxruntime() -> "list[object]":
    runtime, provider = import_module("onnxruntime"), "CUDAExecutionProvider"
    if hasattr(runtime, "preload_dlls"):
        runtime.preload_dlls()
    session = runtime.InferenceSession(MODEL, providers=[provider])
    session.disable_fallback()
    x = import_module("numpy").array(MATRIX, dtype="float32")
    return [session.run(None, {"x": x})[0].tolist()] if provider in session.get_providers() else []


def main(name: str) -> None:
    try:
        results = globals()[name]()
    except Exception as failure:
        sys.exit(f"{type(failure).__name__}: {failure}")
    if not results:
        sys.exit(f"{name} finds no GPU that it can use")
    for index, result in enumerate(results):
        if result != SQUARE:
            sys.exit(f"GPU {index} computed a wrong result")
        print(f"GPU {index} ok")


if __name__ == "__main__":
    main(sys.argv[1])
