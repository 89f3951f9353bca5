"""One trainer for every system. It is handed a step function and batches, and knows no model."""
