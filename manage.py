#!/usr/bin/env python3
from motifs.cli import main

if __name__ == "__main__":
    main()
