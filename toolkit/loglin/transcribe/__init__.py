"""From audio to words."""

from loglin.transcribe.recognizer import Recognizer, RecognizerOptions
from loglin.transcribe.transcript import Transcript

__all__ = ["Recognizer", "RecognizerOptions", "Transcript"]
