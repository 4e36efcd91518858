"""What `check --deep` saw when it really built and launched a kernel."""

from __future__ import annotations

from cudadoctor.compat.toolkits import is_compatible
from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import Trial
from cudadoctor.rule import BUILD, RUN, Finding, error, rule
from cudadoctor.steps import advice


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
