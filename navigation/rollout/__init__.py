"""Step batches of swimmers through episodes, for training, evaluation and Gymnasium."""
