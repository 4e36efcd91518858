import os
import sys

from cudadoctor.cli.start import main

if sys.path[0] == os.getcwd():  # `python -m` puts the current folder first, and being in a folder runs none of its code
    del sys.path[0]
main()
