"""`python -m genretui`."""

from genretui.cli import main

main()
