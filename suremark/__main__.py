from suremark.cli import main

main()
