"""The skill agent of "Abstract then Play" (Zhu et al., Findings of ACL 2023).

Dimension letters, beside those of `abstract_play.text`: B transitions in a batch, Z the skill's size, A valid actions
of a state (padded), U commands encoded for a batch, S seeds trained together.
"""
