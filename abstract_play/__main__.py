from abstract_play.cli import main

main()
