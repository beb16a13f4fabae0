from corepin.cli import main

main(prog_name="corepin")
