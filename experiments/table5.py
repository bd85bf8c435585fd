"""Table 5 of the paper: the agent without each of its decoders."""

from reproduce import reproduce

if __name__ == "__main__":
    reproduce("table5", __doc__)
