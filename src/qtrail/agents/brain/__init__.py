"""The Artificial Brain: our own design to the behaviour that its benchmark describes.

connections  what happened: each outcome's count and permanence
effects      what each action does everywhere, fitted to the connections
beliefs      what each action will do here: shared effects, overruled by own evidence
planning     what that is worth, with hope for whatever is in doubt
review       stock-taking: what the unknown is worth, and when beliefs are renewed
explaining   the reasons for a decision
decoding     the same beliefs without the hope, as a Q-table
"""

from qtrail.agents.brain.agent import Brain

__all__ = ["Brain"]
