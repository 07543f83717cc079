"""From probabilities to answers: the decision rule, its calibration, and the metrics of its answers.

Throughout, ``outputs`` are a head's ``(N, classes)`` probabilities, and ``truth`` and ``unknown`` are ``(N, C)``
booleans over the hierarchy's nodes, the first closed under ancestors. ``groups`` holds each sample's scene or group.
"""
