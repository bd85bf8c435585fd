"""Table 2 of the paper: the whole agent on its 15 games."""

from reproduce import reproduce

if __name__ == "__main__":
    reproduce("table2", __doc__)
