"""`python -m torchsal` is the `torchsal` command."""

from torchsal.cli import main

if __name__ == "__main__":
    main()
