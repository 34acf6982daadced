from sbilens.cli import main

main()
