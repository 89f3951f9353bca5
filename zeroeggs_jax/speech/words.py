"""Word timings, from Praat TextGrid, Whisper's JSON, SubRip and WebVTT."""

import html
import json
import math
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import regex

from zeroeggs_jax.errors import UserError, list_some
from zeroeggs_jax.files import read_text

TRANSCRIPT_SUFFIXES = (".textgrid", ".json", ".vtt", ".srt")  # The more exact first.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTERS = rf"(?:(?![{_UNSPACED}])[\w\u200c\u200d])+"
# Scripts that put no spaces between words are read a character at a time.
_TOKEN = regex.compile(rf"(?=[{_UNSPACED}])(?=\w)\X|{_LETTERS}(?:'{_LETTERS})*")
_NOT_SPEECH = regex.compile(r"<[^<>]*>|\{[^{}]*\}|\[[^\[\]]*\]")
_PAUSES = {"sil", "sp", "spn"}  # As forced aligners mark them.
_CLOCK = r"(?:(\d+):)?(\d+):(\d+)(?:[.,:](\d+))?"
_CUE_TIMES = regex.compile(rf"\s*{_CLOCK}\s*-->\s*{_CLOCK}(?:\s.*)?")
_PRAAT_VALUE = regex.compile(r'"((?:[^"]|"")*+)"|![^\n]*|(?<![^\s=])([-+]?\.?\d[\d.eE+-]*+)(?!\S)')
Span = tuple[str, float, float]


class Word(NamedTuple):
    text: str  # In one case and Unicode form, with no punctuation.
    start: float  # Seconds.
    end: float


def tokens(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text.replace("\u2019", "'").replace("\u02bc", "'")).casefold()
    return _TOKEN.findall(unicodedata.normalize("NFC", text))


def read_words(path: str | Path) -> list[Word]:
    """In order of onset. Several words in one interval or cue are spread over it by their lengths."""
    path = Path(path)
    readers = {".textgrid": _textgrid, ".json": _whisper, ".vtt": _cues, ".srt": _cues}
    if path.suffix.lower() not in readers:
        raise UserError(f"{path} is no file of word timings. Give a .TextGrid, Whisper's .json, a .vtt or an .srt.")
    return spread_words(readers[path.suffix.lower()](read_text(path), path), path)


def spread_words(spans: Iterable[Span], path: object) -> list[Word]:
    words = []
    for text, start, end in spans:
        if not (math.isfinite(start) and math.isfinite(end) and start <= end):
            raise UserError(f"{path}: '{text[:40]}' runs from {start:g} s to {end:g} s. Correct its times.")
        spoken = tokens(_NOT_SPEECH.sub(" ", text))
        pace = (end - start) / max(1, sum(map(len, spoken)))
        for token in spoken:
            words.append(Word(token, start, start + pace * len(token)))
            start = words[-1].end
    return sorted(words, key=lambda word: word.start)


def best_transcript(candidates: Iterable[Path]) -> Path | None:
    """The most exact of the files that share a recording's stem. JSON of other kinds is passed over."""
    ranked = sorted(
        (TRANSCRIPT_SUFFIXES.index(path.suffix.lower()), path)
        for path in candidates
        if path.suffix.lower() in TRANSCRIPT_SUFFIXES
    )
    return next((path for _, path in ranked if path.suffix.lower() != ".json" or _is_whisper(path)), None)


def transcripts_beside(recordings: list[Path]) -> list[Path | None]:
    listed: dict[tuple[Path, str], list[Path]] = {}
    for path in (
        path for folder in {each.parent for each in recordings} if folder.is_dir() for path in folder.iterdir()
    ):
        listed.setdefault((path.parent, _folded(path.stem)), []).append(path)
    # whisper.cpp keeps the audio's extension: talk.wav.json.
    return [
        best_transcript(
            path for stem in (each.stem, each.name) for path in listed.get((each.parent, _folded(stem)), [])
        )
        for each in recordings
    ]


def require_within(words: list[Word], seconds: float, path: object) -> None:
    """Timings that mostly lie past the audio are in other units, or belong to another recording."""
    if 2 * sum(word.start > seconds + 0.5 for word in words) > len(words):
        raise UserError(
            f"{path} has words up to {words[-1].end:.1f} s, and its audio lasts {seconds:.1f} s. "
            "Check that it is that audio's, with times in seconds from its start."
        )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _is_whisper(path: Path) -> bool:
    return bool(regex.search(rb'"(segments|words|chunks|transcription)"\s*:\s*\[', path.read_bytes()))


def _whisper(text: str, path: Path) -> Iterator[Span]:
    """As written by openai-whisper, its API, WhisperX, whisper.cpp and the transformers pipeline."""

    def span(item: Any) -> tuple[str, Any, Any]:
        if "offsets" in item:
            return item["text"], item["offsets"]["from"] / 1000, item["offsets"]["to"] / 1000
        start, end = item.get("timestamp") or (item.get("start"), item.get("end"))
        return item["word"] if "word" in item else item["text"], start, end

    try:
        content = json.loads(text)
        parts = content.get("words") or next(
            content[key] for key in ("segments", "chunks", "transcription", "words") if key in content
        )
        reached = 0.0
        for part in parts:
            reached = float(span(part)[1] or reached)
            # Aligners leave numbers and signs with no time, and such a word follows the one before it.
            for spoken, start, end in map(span, part.get("words") or [part]):
                if start is None and not part.get("words"):
                    raise KeyError("start")
                start = reached if start is None else float(start)
                reached = start if end is None else float(end)
                yield str(spoken), start, reached
    except (ValueError, KeyError, TypeError, AttributeError, StopIteration, RecursionError) as error:
        cause = (
            f"is damaged: {error}"
            if isinstance(error, json.JSONDecodeError)
            else "has no segments or words with a text, start and end"
        )
        raise UserError(
            f"{path} {cause}. Transcribe with Whisper's --output_format json --word_timestamps True."
        ) from None


def _cues(text: str, path: Path) -> Iterator[Span]:
    lines = [line.strip() for line in text.splitlines()]
    timed = [index for index, line in enumerate(lines) if "-->" in line]
    if not timed and any(lines) and not text.lstrip().upper().startswith("WEBVTT"):
        raise UserError(f"{path} has no cues. Each needs a line such as 00:00:01,000 --> 00:00:02,500.")
    for index, following in zip(timed, [*timed[1:], len(lines)], strict=False):
        if not (match := _CUE_TIMES.fullmatch(lines[index])):
            raise UserError(f"{path}, line {index + 1}: write the times as 00:00:01,000 --> 00:00:02,500.")
        body = lines[index + 1 : following]
        # What stands right above the next times is that cue's number or name.
        if following < len(lines) and body and (body[-1].isdigit() or "" in body):
            body = body[:-1] if body[-1] else body
        paragraphs = regex.split(r"\n{2,}", "\n".join(body))
        spoken = [
            each
            for each in paragraphs
            if not regex.match(r"\s*(NOTE|STYLE|REGION)(\s|$)", each)
            and not (each is not paragraphs[0] and each.strip().isdigit())
        ]
        yield (
            html.unescape(regex.sub(r"<[^<>]*>", "", " ".join(spoken))),
            _seconds(*match.groups()[:4]),
            _seconds(*match.groups()[4:]),
        )


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")


def _textgrid(text: str, path: Path) -> list[Span]:
    """Praat's long and short forms are the same values in the same order, with and without labels between them."""
    found = (match.groups() for match in _PRAAT_VALUE.finditer(text) if match.lastindex)
    values = (number or string.replace('""', '"') for string, number in found)
    tiers: list[tuple[str, list[Span]]] = []
    try:
        _, kind, _, _, count = (next(values) for _ in range(5))
        for _ in range(int(count) if kind.lower() == "textgrid" else 0):
            tier, name, _, _, size = [next(values) for _ in range(5)]
            if tier.lower() == "intervaltier":
                rows = [(float(next(values)), float(next(values)), next(values)) for _ in range(int(size))]
                tiers.append(
                    (name, [(word, start, end) for start, end, word in rows if word.strip().lower() not in _PAUSES])
                )
            else:
                _ = [next(values) for _ in range(2 * int(size))]
    except (StopIteration, RuntimeError, ValueError):
        raise UserError(f"{path} is cut short or is no TextGrid. Save it from Praat as a text file.") from None
    named = [tier for tier in tiers if regex.search(r"words?$|^ort", tier[0].strip().lower())] or tiers
    if len(named) != 1:
        held = f"the tiers {list_some(name for name, _ in named)}" if named else "no interval tier"
        raise UserError(f"{path} has {held}. Keep one speaker's words, in a tier named 'words'.")
    return named[0][1]
