from motifs.cli import main

main()
