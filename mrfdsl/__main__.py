from mrfdsl.cli import main

main()
