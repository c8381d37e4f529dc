from foamrl.cli import main

main()
