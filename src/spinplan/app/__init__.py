"""A local page to plan and look in. It calls the verbs that the command calls, and estimates nothing itself.

`planning.py` and `mapping.py` hold what one browser tab has chosen and found; the `*_screen.py` files show that.
"""
