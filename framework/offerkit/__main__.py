from offerkit.cli.main import main

main()
