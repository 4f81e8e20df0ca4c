"""`python -m tests.support.standin ARGUMENTS` is `python -m cholsolve ARGUMENTS` with a card."""

import runpy

from tests.support.standin import install

install(when_imported=True)
runpy.run_module("cholsolve", run_name="__main__")
