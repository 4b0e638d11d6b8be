"""The Keras layers on a GPU that has JAX and PyTorch, and needs no TensorFlow."""
