"""From probabilities to answers: the decision rule, its calibration, and the metrics of its answers."""
