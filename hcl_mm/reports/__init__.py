"""HTML pages, figures and drawn predictions."""
