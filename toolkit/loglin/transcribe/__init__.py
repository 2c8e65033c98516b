"""From audio to words."""

from loglin.transcribe.recognizer import Recognizer, RecognizerOptions
from loglin.transcribe.stream import Stream
from loglin.transcribe.transcript import Segment, Transcript

__all__ = ["Recognizer", "RecognizerOptions", "Segment", "Stream", "Transcript"]
