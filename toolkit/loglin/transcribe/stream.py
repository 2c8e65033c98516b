"""Recognition of audio that arrives in chunks."""

import numpy as np
from numpy.typing import ArrayLike

from loglin.errors import LoglinError, naming_input
from loglin.features.audio import Audio
from loglin.transcribe.engine import Engine
from loglin.transcribe.segments import Batch, Batcher, Segmenter, Speech
from loglin.transcribe.transcript import Segment

NAME = "the stream"
UNSETTLED_FRAMES = 10  # the last ones, whose features will change with what follows
SETTLED_SECONDS = 4.0  # of speech, after which partial results keep their estimate of the speaker


class Stream:
    """One recording, given in chunks of any size. `Recognizer.stream` makes one, for one thread.

    A segment is final at the pause after it. It is normalised together with the speech before it, and it
    does not depend on the chunks or on calls of `partial`.

    Examples
    --------
    >>> import loglin, soundfile
    >>> samples, rate = soundfile.read("samples/test00-00.flac")
    >>> stream = loglin.Recognizer("exp/loglin", "exp/tri2b/graph").stream(rate)
    >>> stream.accept(samples[: rate * 2]), len(stream.partial()) > 0
    ([], True)
    >>> stream.accept(samples[rate * 2 :]) + stream.finish()
    [Segment(...)]
    """

    def __init__(self, engine: Engine, rate: int) -> None:
        engine.mono(Audio.from_array(np.zeros((1, 1 + (engine.options.channel or 0))), rate), NAME)
        self._engine, self._rate = engine, rate
        self._segmenter, self._batcher = Segmenter(rate, engine.options), Batcher(0)
        self._is_finished = False
        self._guesser: _Guesser | None = None

    def accept(self, samples: ArrayLike) -> list[Segment]:
        """Takes samples as `Recognizer.transcribe_samples` does, and returns the segments that they end."""
        if self._is_finished:
            raise LoglinError("the stream is finished; make another")
        mono = self._engine.mono(Audio.from_array(samples, self._rate), NAME)
        return self._final(self._segmenter.accept(mono))

    def partial(self) -> str:
        """The first pass's best words for the segment that is still open. Later audio may change them."""
        if self._is_finished or (speech := self._segmenter.unfinished()) is None:
            return ""
        self._guesser = self._guesser or _Guesser(self._engine)
        with naming_input(NAME):
            return self._guesser.words(Batch([speech], list(self._batcher.recent)))

    def finish(self) -> list[Segment]:
        """Ends the recording, and with it the open segment."""
        self._is_finished = True
        return self._final(self._segmenter.finish())

    def _final(self, ended: list[Speech]) -> list[Segment]:
        batches = self._batcher.accept(ended, self._segmenter.settled)
        return [segment for batch in batches for segment in self._engine.recognize(batch, NAME)]


class _Guesser:
    """Searches only the frames that are new since the last call, unless the speaker is estimated again."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._decoder = engine, engine.decoders.new_decoder()
        self._start, self._estimated_on = -1.0, 0.0

    def words(self, batch: Batch) -> str:
        engine, (speech,) = self._engine, batch.segments
        sound, heard = engine.sound(speech), sum(each.seconds for each in [*batch.context, speech])
        if sound.is_steady():
            return ""
        if speech.start != self._start or self._estimated_on < min(heard / 2, SETTLED_SECONDS):
            sounds = [*map(engine.sound, batch.context), sound]
            self._speaker = engine.speaker(lambda: sounds)
            self._start, self._estimated_on = speech.start, heard
            self._decoder.restart()
        features = engine.features(sound.samples, self._speaker)
        self._decoder.accept_features(
            features[self._decoder.frames : -UNSETTLED_FRAMES], engine.decoders.scorer
        )
        return " ".join(self._decoder.partial().spelled(engine.symbols.words))
