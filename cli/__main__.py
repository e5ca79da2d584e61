from crossedge.cli import main

main()
