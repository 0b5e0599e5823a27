from ctxd.cli import main

main()
