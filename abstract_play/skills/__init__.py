"""What "Abstract then Play" (Zhu et al., Findings of ACL 2023) adds to the Q-learner: skills and decoders."""
