"""From audio to words."""

from loglin.transcribe.recognizer import Recognizer, RecognizerOptions, Transcript

__all__ = ["Recognizer", "RecognizerOptions", "Transcript"]
