"""`python -m abstract_play`."""

from abstract_play.cli import main

main()
