model: {word_size: 2, text_size: 2, text_blocks: 1, audio_sizes: [1, 1, 1], hidden_size: 2, layers: 2, discriminator_size: 1, style_size: 2}
batches: {reject: false}
