"""Text for every agent: word ids, padded, ragged and packed layouts, and the GRU encoders and decoders that read them.

Dimension letters: V words in the vocabulary, E embedding size, H hidden size, G GRUs in a stack, N texts,
T words in a padded text, R rows of a ragged or packed batch.
"""
