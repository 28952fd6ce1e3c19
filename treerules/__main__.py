from treerules.cli import main

main()
