"""The Classifier: fitting, predicting, its file and its export."""
