"""`check --deep`: really runs a kernel, and each Python framework, on each visible GPU, and checks the results."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cudadoctor.compat.toolkits import architecture_flags
from cudadoctor.errors import Unanswered
from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import Stage, Trial
from cudadoctor.host.machine import Host, script_source
from cudadoctor.host.process import Child

PATIENCE = 8  # a trial may take this many times the ordinary timeout
PROGRAM = r"""
#include <cmath>
#include <cstdio>
#include <functional>
#include <vector>

__global__ void squares(unsigned *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }

#define TRY(call) if (cudaError_t e = (call)) \
    return std::printf("%s: error %d %s\n", cudaGetErrorName(e), e, cudaGetErrorString(e)), 1

int main() {
    int count = 0;
    TRY(cudaGetDeviceCount(&count));
    for (int device = 0; device < count; device++) {
        std::vector<unsigned> result(64);
        unsigned *memory;
        TRY(cudaSetDevice(device));
        TRY(cudaMalloc(&memory, 64 * sizeof *memory));
        squares<<<1, 64>>>(memory);
        TRY(cudaGetLastError());
        TRY(cudaMemcpy(&result[0], memory, 64 * sizeof *memory, cudaMemcpyDeviceToHost));
        for (unsigned i = 0; i < 64; i++)
            if (result[i] != i * i) return std::printf("GPU %d computed a wrong result\n", device), 1;
        std::printf("GPU %d ok\n", device);
    }
}
"""


def with_trials(facts: Facts, env: Mapping[str, str] | None, timeout: float) -> Facts:
    host = Host(env, timeout * PATIENCE)
    with tempfile.TemporaryDirectory(prefix="cudadoctor-") as folder, ThreadPoolExecutor(8) as pool, host:
        running = [pool.submit(attempt) for attempt in attempts(host, facts, folder)]
        return facts._replace(trials=tuple(trial.result() for trial in running))


def attempts(host: Host, facts: Facts, folder: str) -> Iterator[Callable[[], Trial]]:
    toolkit = facts.toolchain.active
    if toolkit:
        yield partial(build_and_run, host, facts, os.path.join(folder, "default"), ())
    if toolkit and facts.cuda.starts:
        yield partial(build_and_run, host, facts, os.path.join(folder, "native"), architecture_flags(facts, toolkit))
    if facts.cuda.starts and not toolkit:
        yield partial(outcome, "ptx", "run", lambda: host.start_script("launch_ptx"))
    for framework in facts.python.frameworks:
        if facts.cuda.starts and framework.build in ("CUDA", ""):
            yield partial(outcome, framework.name, "run", partial(start_framework, host, facts, framework.name, folder))


def start_framework(host: Host, facts: Facts, name: str, folder: str) -> Child:
    """In the user's own interpreter. It leaves no cache behind, and takes only the GPU memory that it uses."""
    modest = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    tidy = dict.fromkeys(("TMPDIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"), folder)
    return host.start([facts.python.executable, "-B", "-c", script_source("try_framework"), name], modest | tidy)


def build_and_run(host: Host, facts: Facts, program: str, flags: Sequence[str]) -> Trial:
    name = os.path.basename(program)
    with open(f"{program}.cu", "w") as source:
        source.write(PROGRAM)
    command = [facts.toolchain.command, *flags, f"{program}.cu", "-o", program]
    built = outcome(name, "build", lambda: host.start(command, {"TMPDIR": os.path.dirname(program)}))
    return outcome(name, "run", lambda: host.start([program])) if built.passed and facts.cuda.starts else built


def outcome(name: str, stage: Stage, start: Callable[[], Child]) -> Trial:
    try:
        code, text = start().output()
    except Unanswered as failure:
        code, text = 1, str(failure)
    text = text.strip()  # a compiler's first lines matter, and a traceback's last
    return Trial(name, stage, code == 0, text if len(text) <= 4000 else f"{text[:2000]}\n...\n{text[-2000:]}")
