"""NVIDIA's Parakeet: a FastConformer encoder, with a TDT or a CTC decoder."""
