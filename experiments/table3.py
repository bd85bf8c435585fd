"""Table 3 of the paper: no skills, DIAYN and InfoNCE in place of its skill losses."""

from reproduce import reproduce

if __name__ == "__main__":
    reproduce("table3", __doc__)
