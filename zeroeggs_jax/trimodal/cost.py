"""The arithmetic in the generator's matrix products. The discriminator adds a few percent."""

from zeroeggs_jax.trimodal.settings import WINDOW, ModelSettings

_AUDIO_LENGTHS = (7891, 1313, 217, WINDOW)


def window_flops(settings: ModelSettings, channels: int) -> tuple[float, float]:
    """For one window: of the encoders, and of the GRU and its head."""
    widths, hidden, text = (1, *settings.audio_sizes, 32), settings.hidden_size, settings.text_size
    audio = sum(15 * length * a * b for length, a, b in zip(_AUDIO_LENGTHS, widths, widths[1:], strict=False))
    words = WINDOW * text * (2 * settings.word_size + 2 * text * (2 * settings.text_blocks - 1) + 32)
    inputs = channels + 65 + settings.style_size + (settings.layers - 1) * 2 * hidden
    recurrent = 6 * hidden * (inputs + settings.layers * hidden) + hidden // 2 * (hidden + channels)
    return 2.0 * (audio * settings.audio + words * settings.text), 2.0 * WINDOW * recurrent


def training_flops(settings: ModelSettings, channels: int) -> float:
    """A pass with gradients, which costs three, and passes without for the discriminator and for diversity."""
    encoders, recurrent = window_flops(settings, channels)
    return 4 * encoders + 5 * recurrent
