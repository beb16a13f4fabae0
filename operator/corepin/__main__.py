from corepin.cli import main

main()
