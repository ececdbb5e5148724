from ampfix.cli.main import main

main(prog_name="ampfix")
