from handspring.cli import main

main()
