"""Figure 3 of the paper: learning curves with continuous and discrete skills of three sizes."""

from reproduce import reproduce

if __name__ == "__main__":
    reproduce("figure3", __doc__)
