"""Models say how the input vector h of a prediction is made.

Each is a pure function of `Params`.
"""
