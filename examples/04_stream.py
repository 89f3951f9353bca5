"""Gesture for speech as it arrives, with a change of style on the way."""

from zeroeggs_jax import Generator, read_audio

speech, piece = read_audio("demo/speech.opus"), 320  # 20 ms, as from a microphone.
stream = Generator("demo/model").stream("Calm")
for start in range(0, len(speech), piece):
    if start == 10 * 16_000:
        stream.set_style("Lively", fade_seconds=1.5)
    clip = stream.push(speech[start : start + piece])
    # clip.rotations and clip.translations hold the new frames, ready for an engine. There may be none.
stream.finish()
print(f"{stream.frames} frames")
