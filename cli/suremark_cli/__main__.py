from suremark_cli import main

main()
