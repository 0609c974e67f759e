import sys

from tcomp.cli import main

if __name__ == "__main__":
    sys.exit(main())
