model: {guided: true, latent_size: 2, manifold_size: 2, gate_size: 2, experts: 2, encoder_size: 2, code_size: 2, lstm_size: 2, head_sizes: [2, 2]}
batches: {lengths: [2, 10]}
