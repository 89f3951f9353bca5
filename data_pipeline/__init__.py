"""From corpus folders to a TFDS dataset, and from that to augmented batches."""
