"""What `check --deep` saw when it really built and launched a kernel."""

from __future__ import annotations

from cudadoctor.compat.toolkits import is_compatible
from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import Trial
from cudadoctor.rule import BUILD, RUN, Finding, error, rule
from cudadoctor.steps import advice

from .python.common import PYTHON, left_out, suited
from .shared import together


def failure(trial: Trial, message: str) -> Finding:
    """The failure, under the rule that its output points to, if any."""
    from cudadoctor.engine.logs import likeliest

    cause = likeliest(trial.output)
    step = f"See `cudadoctor explain {cause.id}`: {cause.page[0]}" if cause else "Start from the first error above."
    return error(message, *trial.output.splitlines()[:6], fix=advice(step))._replace(rule=cause.id if cause else "")


@rule("deep.build", BUILD, after=("toolkit.incomplete", "compiler.system-headers"))
def build(facts: Facts) -> Finding | None:
    """A test kernel does not compile or link.

    `check --deep` builds one with nvcc's default architecture and with the GPU's own. Where the output points to a
    known cause, the finding takes that rule's id.
    """
    trial = next((trial for trial in facts.trials if trial.stage == "build" and not trial.passed), None)
    return failure(trial, "nvcc failed to build a test kernel.") if trial else None


@rule("deep.run", RUN, after=("driver.failed",))
def run(facts: Facts) -> Finding | None:
    """A test kernel does not run, or computes a wrong result.

    `check --deep` launches it on each visible GPU. With no toolkit it hands the driver a kernel in PTX.
    """
    if facts.toolchain.active and not is_compatible(facts, facts.toolchain.active):  # another rule has said why
        return None
    ran = {trial.name: trial for trial in facts.trials if trial.stage == "run"}
    trial = next((ran[name] for name in ("native", "ptx") if name in ran and not ran[name].passed), None)
    return failure(trial, "A test kernel failed on the GPU.") if trial else None


@rule(
    "deep.python",
    PYTHON,
    after=("driver.failed", "python.library-conflict", "python.toolkit-mismatch", "python.library-missing"),
)
def deep_python(facts: Facts) -> Finding | None:
    """A framework fails to compute on the GPU.

    `check --deep` imports each one in a process of the user's interpreter, multiplies matrices on every GPU, and
    convolves where the framework uses cuDNN. Where the output points to a known cause, the finding takes that
    rule's id.
    """
    failed = {trial.name: trial for trial in facts.trials if trial.stage == "run" and not trial.passed}
    if not failed or "ptx" in failed:  # then nothing runs, which is no framework's fault
        return None
    fine = suited(facts)
    unexplained = [one for one in facts.python.frameworks if not one.cuda or (one in fine and not left_out(facts, one))]
    return together(
        failure(trial, f"{framework.title} failed to compute on the GPU.")._replace(
            evidence=tuple(line for line in trial.output.splitlines() if line.strip())[-6:]
        )
        for framework in unexplained
        if (trial := failed.get(framework.name))
    )
