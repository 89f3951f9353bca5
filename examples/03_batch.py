"""Many speeches at once, from arrays. Results come as they finish."""

import numpy as np

from zeroeggs_jax import Generator, Request, read_audio, write_bvh

lines = np.array_split(read_audio("demo/speech.opus"), 6)
requests = [Request(line, style="Stern", seed=number, sample_rate=16_000) for number, line in enumerate(lines)]
for index, clip in Generator("demo/model").generate_many(requests):
    write_bvh(f"demo/examples/line_{index}.bvh", clip)
    print(f"line {index}: {len(clip)} frames")
