"""Asks the driver in a fork of this process. It runs before any other import, so it keeps its own few."""

import os

forked: "list[tuple[int, int]]" = []  # the process that is asking the driver and its pipe, until a Host takes it over


def fork_driver() -> None:
    """A fork spares the start of a second interpreter. It is safe here, where there are no threads yet."""
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        forked.append((pid, reading))
        return
    try:
        os.setsid()
        os.chdir("/")
        os.dup2(writing, 1)
        os.dup2(writing, 2)
        os.closerange(3, writing + 1)
        from cudadoctor.host.children import ask_driver

        ask_driver.main()
    except Exception as failure:
        os.write(1, repr(failure).encode())
    finally:
        os._exit(1)
