import sys

from tcomp.cli import process

if __name__ == "__main__":
    sys.exit(process())
