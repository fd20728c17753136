"""Recorded files of every supported format, behind one interface."""

from modetrack_sources.files.opening import are_simultaneous, open_recording, records
from modetrack_sources.files.recording import Recording

__all__ = ["Recording", "are_simultaneous", "open_recording", "records"]
