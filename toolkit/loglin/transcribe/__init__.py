"""From audio to words."""

from loglin.transcribe.options import RecognizerOptions
from loglin.transcribe.recognizer import Recognizer
from loglin.transcribe.stream import Stream
from loglin.transcribe.transcript import Segment, Transcript

__all__ = ["Recognizer", "RecognizerOptions", "Segment", "Stream", "Transcript"]
