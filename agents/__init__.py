"""The learning algorithms. Internal; `config` and `registry` import no TensorFlow."""
