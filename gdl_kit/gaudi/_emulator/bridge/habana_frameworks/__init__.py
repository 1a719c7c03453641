"""gdl-kit's stand-in for Intel's package.

It has the eager-mode names of release 1.19, and those of 1.24 that mean something without a card.
"""

_GDL_EMULATED = True
