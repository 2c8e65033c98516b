from loglin.cli import main

main()
