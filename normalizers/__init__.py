"""Running statistics as Keras layers, merged across ranks. Internal."""
