"""Deep Q-learning over valid commands (DRRN; He et al., ACL 2016), with every loss in one jitted update.

Dimension letters, beside those of `abstract_play.nn`: B examples in a batch, Z the skill's size, A valid actions of a
state (padded), U commands encoded for a batch, S seeds trained together, K updates in a dispatch, M metrics.
"""
