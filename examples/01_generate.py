"""One speech in the style of an example clip. Like all the examples, run it after `zeroeggs demo`."""

from zeroeggs_jax import Generator, write_clip

generator = Generator("demo/model")
clip = generator.generate("demo/speech.opus", style="demo/corpus/Grand_1.bvh")
write_clip("demo/examples/grand.bvh", clip)
write_clip("demo/examples/grand.html", clip, audio="demo/speech.opus")
print(f"{len(clip)} frames of {len(clip.skeleton)} joints at {clip.fps:g} fps")
