"""The published predictor, for use by itself."""

from modetrack.pbp.predictors.paper import OUTPUT_WINDOW, PaperPredictor, cut_windows

__all__ = ["OUTPUT_WINDOW", "PaperPredictor", "cut_windows"]
