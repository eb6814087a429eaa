"""What the PC and the board share: types, the bundle's format, the steps in NumPy, and the comparing of answers.

It is copied into every bundle with `board`, so it runs on Python 3.6, needs only NumPy, and imports nothing else of
trtfit.
"""

__version__ = "0.1.0"
