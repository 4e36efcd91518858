"""`check --deep`: really runs a kernel, and each Python framework, on each visible GPU, and checks the results."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cudadoctor.compat.toolkits import architecture_flags
from cudadoctor.errors import Unanswered
from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import Stage, Trial
from cudadoctor.host.machine import Host, script_source
from cudadoctor.host.process import Child
from cudadoctor.host.scratch import Scratch, scratch_folder
from cudadoctor.probes.python.frameworks import descriptor_of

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
    with scratch_folder() as scratch, ThreadPoolExecutor(8) as pool, host:
        running = [pool.submit(attempt) for attempt in attempts(host, facts, scratch)]
        return facts._replace(trials=tuple(trial.result() for trial in running))


def attempts(host: Host, facts: Facts, scratch: Scratch) -> Iterator[Callable[[], Trial]]:
    toolkit = facts.toolchain.active
    if toolkit:
        yield partial(build_and_run, host, facts, scratch, "default", ())
    if not facts.cuda.starts:
        return
    if toolkit:
        yield partial(build_and_run, host, facts, scratch, "native", architecture_flags(facts, toolkit))
    else:
        yield partial(outcome, "ptx", "run", lambda: host.start_script("launch_ptx"))
    for framework in facts.python.frameworks:
        if framework.build in ("CUDA", ""):
            start = partial(start_framework, host, facts, framework.name, scratch.folder)
            yield partial(outcome, framework.name, "run", start)


def start_framework(host: Host, facts: Facts, name: str, folder: str) -> Child:
    """In the user's own interpreter. It leaves no cache behind."""
    command = [facts.python.executable, "-B", "-c", script_source("try_framework"), name, descriptor_of(name).trial]
    return host.start(command, {"TMPDIR": folder, "CUDA_CACHE_PATH": folder})


def build_and_run(host: Host, facts: Facts, scratch: Scratch, name: str, flags: Sequence[str]) -> Trial:
    source = scratch.write(f"{name}.cu", PROGRAM)
    program = os.path.join(scratch.folder, name)
    command = [facts.toolchain.command, *flags, source, "-o", program]
    built = outcome(name, "build", lambda: host.start(command, {"TMPDIR": scratch.folder}))
    if not built.passed or not facts.cuda.starts:
        return built
    return outcome(name, "run", lambda: host.start([program]))


def outcome(name: str, stage: Stage, start: Callable[[], Child]) -> Trial:
    try:
        code, text = start().output()
    except Unanswered as failure:
        code, text = 1, str(failure)
    return Trial(name, stage, code == 0, shortened(text.strip()))


def shortened(output: str) -> str:
    """A compiler's first lines matter, and a traceback's last."""
    if len(output) <= 4000:
        return output
    return f"{output[:2000]}\n...\n{output[-2000:]}"
