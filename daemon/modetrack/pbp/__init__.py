"""Predict a structure's responses with particle-Bernstein polynomials, and score the errors."""

from modetrack.pbp.model import Model, is_model_file
from modetrack.pbp.monitor import PredictionMonitor, check_fit
from modetrack.pbp.records import Record
from modetrack.pbp.training import train, warm_up

__all__ = ["Model", "PredictionMonitor", "Record", "check_fit", "is_model_file", "train", "warm_up"]
