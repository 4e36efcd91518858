"""Has one framework compute on each GPU, and checks the result. Its arguments are the framework's name and trial.

This runs in the user's interpreter, which may be older than cudadoctor's own.
"""

import sys
import types

MATRIX, SQUARE = [[1.0, 2.0], [3.0, 4.0]], [[7.0, 10.0], [15.0, 22.0]]


def main(name: str, source: str) -> None:
    trial = types.ModuleType("trial")
    try:
        exec(source, vars(trial))
        results = trial.square(MATRIX)
    except Exception as failure:
        sys.exit(f"{type(failure).__name__}: {failure}")
    if not results:
        sys.exit(f"{name} finds no GPU that it can use")
    for index, result in enumerate(results):
        if result != SQUARE:
            sys.exit(f"GPU {index} computed a wrong result")
        print(f"GPU {index} ok")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
