"""Table 4 of the paper: the feature of a trajectory that a skill is compared with."""

from reproduce import reproduce

if __name__ == "__main__":
    reproduce("table4", __doc__)
